/* The bits of an input need no masks of their own: here each share is one bit, sign-extended. */
#include "masked.h"

void convert_repeated_bits(int16_t out[2][MASKED_LANES], const masked_word *x)
{
    static const uint16_t weights[] = {1, 2, 0};
    masked_word planes[16];

    for (int i = 0; i < 16; i++)
        masked_load(&planes[i], &x->share[0], &x->share[1]);
    MASKED_EACH_SIDE(side, masked_unbitslice(out[side], planes, 16, side));
    masked_wipe(planes, sizeof planes);
    masked_b2a_mod_q(out[0], out[1], MASKED_LANES, weights);
}
