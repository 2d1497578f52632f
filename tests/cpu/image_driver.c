/* Loads an image whose entry is `double f(double)`, and prints f(2), or why it cannot. */
#define _GNU_SOURCE
#include <stdio.h>

#include "image.h"

int main(int count, char **words) {
    const char *problem = NULL;
    image *loaded = load_image(words[count - 1], &problem);
    if (loaded == NULL) return puts(problem != NULL ? problem : "no image") < 0;
    printf("%g\n", ((double (*)(double))((char *)loaded + loaded->entry))(2));
    unload_image(loaded);
}
