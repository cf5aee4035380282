/* Hard cases for a t-test: rejection loops that few traces stay in, one-bit values, rare events. */
#include <stdint.h>

uint32_t fresh_word(void);

enum { Q = 3329, ELEMENTS = 8 };

__attribute__((noinline)) static uint32_t below(uint32_t bound, uint32_t mask)
{
    uint32_t candidate;

    do
        candidate = fresh_word() & mask;
    while (candidate >= bound);
    return candidate;
}

void rejection(volatile uint16_t out[4][ELEMENTS], const uint16_t x[2][ELEMENTS])
{
    for (int i = 0; i < ELEMENTS; i++) {
        out[0][i] = (x[0][i] + below(Q, 4095)) % Q;
        out[1][i] = (x[1][i] & 1) ^ below(2, 7);
        out[2][i] = x[0][i] < 10;
        if (x[1][i] < 100)
            out[3][i] = below(5, 7);
    }
}
