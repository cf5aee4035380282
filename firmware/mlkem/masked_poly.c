/* The linear operations. masked_poly.h has their contracts. */
#include "masked_poly.h"

void masked_poly_ntt(masked_poly *poly)
{
    mlkem_ntt(&poly->side[0]);
    mlkem_ntt(&poly->side[1]);
}

void masked_poly_inverse_ntt(masked_poly *poly)
{
    mlkem_inverse_ntt(&poly->side[0]);
    mlkem_inverse_ntt(&poly->side[1]);
}

void masked_poly_add(masked_poly *poly, const masked_poly *other)
{
    mlkem_add(&poly->side[0], &other->side[0]);
    mlkem_add(&poly->side[1], &other->side[1]);
}

void masked_poly_subtract(masked_poly *poly, const masked_poly *other)
{
    mlkem_subtract(&poly->side[0], &other->side[0]);
    mlkem_subtract(&poly->side[1], &other->side[1]);
}

void masked_poly_reduce(masked_poly *poly)
{
    mlkem_reduce(&poly->side[0]);
    mlkem_reduce(&poly->side[1]);
}

void masked_poly_multiply_add(masked_poly *sum, const masked_poly *a, const mlkem_poly *factor)
{
    mlkem_multiply_add(&sum->side[0], &a->side[0], factor);
    mlkem_multiply_add(&sum->side[1], &a->side[1], factor);
}

void masked_poly_refresh(masked_poly *poly)
{
    mlkem_poly mask;

    masked_random_mod_q(mask.coefficient, MLKEM_N);
    mlkem_add(&poly->side[0], &mask);
    mlkem_subtract(&poly->side[1], &mask);
    masked_poly_reduce(poly);
    masked_wipe(&mask, sizeof mask);
}

void masked_poly_frombytes(masked_poly *poly, const uint8_t share0[MLKEM_POLY_BYTES],
                           const uint8_t share1[MLKEM_POLY_BYTES])
{
    masked_unpack_side(poly->side[0].coefficient, share0, MLKEM_N, MASKED_Q_BITS);
    masked_unpack_side(poly->side[1].coefficient, share1, MLKEM_N, MASKED_Q_BITS);
    masked_poly_refresh(poly);
}
