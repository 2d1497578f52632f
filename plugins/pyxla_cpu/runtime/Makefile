# Builds the library that runs compiled programs. It is never unloaded, since its threads outlive every call.
CFLAGS ?= -O2
STRICT = -std=c11 -Wall -Wextra -Wconversion -pedantic
LIBPYXLA = ../../../c
PREBUILT = $(LIBPYXLA)/build/prebuilt.o
SOURCES = executable.c numpy_call.c pool.c $(PREBUILT) $(LIBPYXLA)/allocate.c

# Renamed into place, so that a process that has the old library open keeps a whole one.
libpyxla_run.so: $(SOURCES) executable.h enter.h image.h pace.h pool.h frame.h float_mode.h system.h
	$(CC) $(STRICT) $(CFLAGS) -I$(LIBPYXLA) -DPYXLA_MOST_TEAMS=64 \
		-fPIC -shared -pthread -Wl,-z,nodelete,-soname,$@ $(SOURCES) -o $@.new $(LDFLAGS) -ldl -lm
	mv $@.new $@

# Integers wrap, arrays change their types, and loops are vectorized.
$(PREBUILT): prebuilt.c prebuilt.h frame.h
	mkdir -p $(@D)
	$(CC) $(STRICT) $(CFLAGS) -O3 -fwrapv -fno-strict-aliasing -fno-math-errno -fno-trapping-math -fPIC -c $< -o $@

.PHONY: clean
clean:
	rm -f libpyxla_run.so $(PREBUILT)
