/*
 * Masks in bulk. masked.h has the contracts.
 * These are never inlined, so that the registers that a caller keeps never hold a mask.
 */
#include "leakbench.h"
#include "masked.h"

__attribute__((noinline)) void masked_random_words(uint32_t *out, size_t count)
{
    for (size_t i = 0; i < count; i++)
        out[i] = leakbench_random_word();
}

/* The first four digits in base q of a 64-bit fraction. */
__attribute__((noinline)) void masked_random_mod_q(int16_t *out, size_t count)
{
    for (const int16_t *end = out + count; out < end; out += 4) {
        uint32_t low = leakbench_random_word(), high = leakbench_random_word();

#pragma GCC unroll 4
        for (int i = 0; i < 4; i++) {
            uint64_t lower = (uint64_t)low * MASKED_Q;
            uint64_t upper = (uint64_t)high * MASKED_Q + (lower >> 32);

            low = (uint32_t)lower, high = (uint32_t)upper;
            out[i] = (int16_t)(upper >> 32);
        }
    }
}
