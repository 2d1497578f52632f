# Builds the library that runs compiled programs. It is never unloaded, since its threads outlive every call.
CFLAGS ?= -O2
STRICT = -std=c11 -Wall -Wextra -Wconversion -pedantic

# Renamed into place, so that a process that has the old library open keeps a whole one.
libpyxla_run.so: pool.c run.c pool.h frame.h float_mode.h
	$(CC) $(STRICT) $(CFLAGS) -fPIC -shared -pthread -Wl,-z,nodelete pool.c run.c -o $@.new $(LDFLAGS)
	mv $@.new $@

.PHONY: clean
clean:
	rm -f libpyxla_run.so
