# `make tracker` or `make spotter` exports that model, builds it into firmware, runs that on an emulated Cortex-M4 and
# compares it with JAX. `make` does both. On Debian it needs gcc-arm-none-eabi, libnewlib-arm-none-eabi and
# qemu-system-arm.
VENV_PYTHON = ../../.venv/bin/python
PYTHON ?= $(VENV_PYTHON)
BUILD ?= build
CROSS = arm-none-eabi-
BOARD_FLAGS = -mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16 -O2 -Wall -Wextra -Werror -ffunction-sections
MODELS = tracker spotter
LIBRARY = $(BUILD)/$*/lib$*.a

.PHONY: all clean $(MODELS)
.DELETE_ON_ERROR:
.SECONDARY:

all: $(MODELS)

$(MODELS): %: $(BUILD)/%.elf
	timeout 60 qemu-system-arm -machine netduinoplus2 -kernel $< -display none -serial none -monitor none -icount shift=0 \
	    -chardev file,id=host,path=$(BUILD)/$*.txt -semihosting-config enable=on,chardev=host
	@$(CROSS)size --totals $(LIBRARY) | awk 'END { print "the $* alone:", $$1 + $$2, "bytes of flash" }'
	@$(CROSS)size $< | awk 'END { print "the firmware:", $$1 + $$2, "bytes of flash and", $$2 + $$3, "bytes of RAM" }'
	@$(PYTHON) $*.py compare $(BUILD)/$*.txt

$(BUILD)/%.elf: %_main.c board.c board.h board.ld $(BUILD)/%_data.h
	$(MAKE) -C $(BUILD)/$* CC=$(CROSS)gcc AR=$(CROSS)ar CFLAGS="$(BOARD_FLAGS)" lib$*.a
	$(CROSS)gcc $(BOARD_FLAGS) -I$(BUILD) -I$(BUILD)/$* $< board.c $(LIBRARY) -lm -o $@ \
	    -T board.ld -nostartfiles --specs=nano.specs -Wl,--gc-sections

$(BUILD)/%_data.h: %.py | $(filter $(VENV_PYTHON),$(PYTHON))
	$(PYTHON) $< export $(BUILD)

$(VENV_PYTHON):
	$(MAKE) -C ../.. setup

clean:
	rm -rf build
