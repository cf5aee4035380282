/*
 * Memory-heavy masked code, in the style of published masked Kyber: plain C on two shares, with
 * a table-based conversion, byte accesses, and a Keccak state that lives in memory.
 * It is a load for the benchmark, and is not hardened.
 */
#include <stdint.h>

enum { Q = 3329, COEFFICIENTS = 256, DIGITS = 4, WORDS = 25, ROUNDS = 12 };

static uint8_t table[DIGITS][2][16];

/* Debraize's table (CHES 2012): each entry converts one digit and passes on a masked carry. */
static void make_table(uint32_t digit_masks, uint32_t carry_mask)
{
    for (int digit = 0; digit < DIGITS; digit++) {
        uint32_t mask = digit_masks >> 4 * digit & 15;
        for (uint32_t carry = 0; carry < 2; carry++)
            for (uint32_t a = 0; a < 16; a++)
                table[digit][carry ^ carry_mask][a] = (a + mask + carry) ^ (carry_mask << 4 | mask);
    }
}

/* The Boolean partner of `r` for a + r mod 2^16. */
__attribute__((noinline)) static uint16_t convert(uint32_t a, uint32_t r, uint32_t digit_masks,
                                                  uint32_t carry)
{
    uint32_t converted = 0;

    a -= digit_masks;
    for (int digit = 0; digit < DIGITS; digit++, a >>= 4, r >>= 4) {
        a += r & 15;
        uint32_t entry = table[digit][carry][a & 15];
        converted |= ((entry ^ r) & 15) << 4 * digit;
        carry = entry >> 4;
    }
    return converted ^ digit_masks;
}

static uint64_t rotate_left(uint64_t x, unsigned count)
{
    return x << count | x >> (-count & 63);
}

__attribute__((noinline)) static void theta_rho_pi(uint64_t *out, const uint64_t *in)
{
    uint64_t parity[5];

    for (int x = 0; x < 5; x++)
        parity[x] = in[x] ^ in[x + 5] ^ in[x + 10] ^ in[x + 15] ^ in[x + 20];
    out[0] = in[0] ^ parity[4] ^ rotate_left(parity[1], 1);
#pragma GCC unroll 24
    for (int t = 0, x = 1, y = 0; t < 24; t++) {
        uint64_t word = in[x + 5 * y] ^ parity[(x + 4) % 5] ^ rotate_left(parity[(x + 1) % 5], 1);
        int next = (2 * x + 3 * y) % 5;
        x = y, y = next;
        out[x + 5 * y] = rotate_left(word, (t + 1) * (t + 2) / 2 % 64);
    }
}

__attribute__((noinline)) static void chi(uint64_t *out, const uint64_t *own, const uint64_t *other)
{
    for (int row = 0; row < WORDS; row += 5)
#pragma GCC unroll 5
        for (int x = 0; x < 5; x++) {
            int first = row + (x + 1) % 5, second = row + (x + 2) % 5;
            out[row + x] = own[row + x] ^ (~own[first] & own[second]) ^ (own[first] & other[second]);
        }
}

/* Takes the sign bit of each coefficient as a message, and mixes it with Keccak rounds. */
void workload(uint64_t state[2][WORDS], const uint16_t poly[2][COEFFICIENTS], const uint32_t *random)
{
    uint32_t digit_masks = *random & 0xffff, carry_mask = *random >> 16 & 1;
    uint8_t *message[2] = {(uint8_t *)state[0], (uint8_t *)state[1]};
    uint64_t mixed[2][WORDS];

    make_table(digit_masks, carry_mask);
    for (int i = 0; i < COEFFICIENTS; i++) {
        uint16_t share = convert(poly[0][i] - Q / 2, poly[1][i], digit_masks, carry_mask);
        message[0][i / 8] |= (share >> 15) << i % 8;
        message[1][i / 8] |= (poly[1][i] >> 15) << i % 8;
    }
    for (int round = 0; round < ROUNDS; round++) {
        theta_rho_pi(mixed[0], state[0]);
        theta_rho_pi(mixed[1], state[1]);
        chi(state[0], mixed[0], mixed[1]);
        chi(state[1], mixed[1], mixed[0]);
    }
}
