/* bcryptprimitives.dll, as far as Rust's standard library needs it. Wine 8 has none. */

#include <stddef.h>

/* RtlGenRandom, by the name that advapi32.dll exports. */
unsigned char SystemFunction036(void *buffer, unsigned long length);

int ProcessPrng(void *buffer, size_t length) {
    return SystemFunction036(buffer, (unsigned long)length);
}
