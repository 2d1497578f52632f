# `make` puts libpyxla.so and its header where the Python package loads them. `make test` runs the C tests.
CFLAGS ?= -O2
STRICT = -std=c11 -Wall -Wextra -Wconversion -pedantic
SANITIZE = -g -O1 -fsanitize=address,undefined -fno-sanitize-recover=all
SOURCES = allocate.c array.c relayout.c status.c
PACKAGE = ../pyxla

.PHONY: all test clean
all: $(PACKAGE)/libpyxla.so $(PACKAGE)/pyxla.h

# Renamed into place, so that a process that has the old library open keeps a whole one.
$(PACKAGE)/libpyxla.so: $(SOURCES) pyxla.h
	$(CC) $(STRICT) $(CFLAGS) -fPIC -shared $(SOURCES) -o $@.new $(LDFLAGS)
	mv $@.new $@

$(PACKAGE)/pyxla.h: pyxla.h
	cp $< $@

build/test_libpyxla: test_libpyxla.c $(SOURCES) pyxla.h
	mkdir -p build
	$(CC) $(STRICT) -Werror $(SANITIZE) test_libpyxla.c $(SOURCES) -o $@

test: build/test_libpyxla
	ASAN_OPTIONS=allocator_may_return_null=1 $<

clean:
	rm -rf build $(PACKAGE)/libpyxla.so $(PACKAGE)/pyxla.h
