# `make` exports the filter, builds it into firmware, runs that on an emulated Cortex-M4 and compares it with JAX.
# On Debian it needs gcc-arm-none-eabi, libnewlib-arm-none-eabi and qemu-system-arm.
VENV_PYTHON = ../../.venv/bin/python
PYTHON ?= $(VENV_PYTHON)
BUILD ?= build
CROSS = arm-none-eabi-
BOARD_FLAGS = -mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16 -O2 -Wall -Wextra -Werror -ffunction-sections
LIBRARY = $(BUILD)/tracker/libtracker.a

.PHONY: run clean
.DELETE_ON_ERROR:

run: $(BUILD)/firmware.elf
	timeout 60 qemu-system-arm -machine netduinoplus2 -kernel $< -display none -serial none -monitor none \
	    -chardev file,id=host,path=$(BUILD)/output.txt -semihosting-config enable=on,chardev=host
	@$(CROSS)size --totals $(LIBRARY) | awk 'END { print "the filter alone:", $$1 + $$2, "bytes of flash" }'
	@$(CROSS)size $< | awk 'END { print "the firmware:", $$1 + $$2, "bytes of flash and", $$2 + $$3, "bytes of RAM" }'
	@$(PYTHON) tracker.py compare $(BUILD)/output.txt

$(BUILD)/firmware.elf: main.c board.c board.h board.ld $(BUILD)/readings.h
	$(MAKE) -C $(BUILD)/tracker CC=$(CROSS)gcc AR=$(CROSS)ar CFLAGS="$(BOARD_FLAGS)" libtracker.a
	$(CROSS)gcc $(BOARD_FLAGS) -I$(BUILD) -I$(BUILD)/tracker main.c board.c $(LIBRARY) -lm -o $@ \
	    -T board.ld -nostartfiles --specs=nano.specs -Wl,--gc-sections

$(BUILD)/readings.h: tracker.py | $(filter $(VENV_PYTHON),$(PYTHON))
	$(PYTHON) tracker.py export $(BUILD)

$(VENV_PYTHON):
	$(MAKE) -C ../.. setup

clean:
	rm -rf build
