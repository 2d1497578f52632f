# Builds the handler that JAX's stubs call. It finds the runtime in the package beside this one.
CFLAGS ?= -O2
STRICT = -std=c11 -Wall -Wextra -Wconversion -pedantic
RUNTIME = ../pyxla_cpu/runtime

libpyxla_jax.so: handler.c xla_ffi.h $(RUNTIME)/executable.h | $(RUNTIME)/libpyxla_run.so
	$(CC) $(STRICT) $(CFLAGS) -I$(RUNTIME) -fPIC -shared -pthread handler.c $(RUNTIME)/libpyxla_run.so \
		-Wl,-z,nodelete,-rpath,'$$ORIGIN/$(RUNTIME)' -o $@.new $(LDFLAGS)
	mv $@.new $@

.PHONY: clean
clean:
	rm -f libpyxla_jax.so
