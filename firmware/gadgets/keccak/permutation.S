/*
 * Keccak-f[1600] of FIPS 202, plain and with two shares. keccak.h has the contracts.
 *
 * A round takes the state through theta, rho and pi to the stack, and through chi back again.
 * Every masked word has a mask that is independent of all others, so only two shares of the same
 * word leak when they meet. The order of the instructions keeps those apart, with little clearing.
 */
#include "../masked/hardening.inc"

state .req lr

    .set SIDE, 200                  /* bytes */
    .set NEXT_CONSTANT, 4           /* offsets from sp, above the zero word */
    .set SPARE_MASK, 8
    .set MOVED, 16                  /* the lanes after pi */

/* Adds the words from `offset` on to the parities p, q and r. */
.macro add_parity offset, p, q, r
    ldr r10, [state, #\offset]
    ldr r11, [state, #\offset + 4]
    ldr r12, [state, #\offset + 8]
    eor \p, \p, r10
    eor \q, \q, r11
    eor \r, \r, r12
.endm

/* d = left ^ (right rotated by 1), where each is a low and a high word. */
.macro theta_effect d_low, d_high, left_low, left_high, right_low, right_high
    eor \d_low, \left_low, \right_low, lsl #1
    eor \d_low, \d_low, \right_high, lsr #31
    eor \d_high, \left_high, \right_high, lsl #1
    eor \d_high, \d_high, \right_low, lsr #31
.endm

/* Theta, rho and pi for the column x, whose five rotations are listed. */
.macro move_column side, x, d_low, d_high, rotations:vararg
    .set y, 0
    .irp rotation, \rotations
    .set to, MOVED + \side + 8 * (y + 5 * ((2 * \x + 3 * y) % 5))
    ldr r8, [state, #\side + 8 * (\x + 5 * y)]
    ldr r9, [state, #\side + 8 * (\x + 5 * y) + 4]
    eor r8, r8, \d_low
    eor r9, r9, \d_high
    .if \rotation
    lsl r12, r8, #\rotation % 32
    orr r12, r12, r9, lsr #32 - \rotation % 32
    lsl r9, r9, #\rotation % 32
    orr r9, r9, r8, lsr #32 - \rotation % 32
    str r12, [sp, #to + 4 * (\rotation / 32)]
    .else
    str r8, [sp, #to]
    .endif
    str r9, [sp, #to + 4 - 4 * (\rotation / 32)]
    .set y, y + 1
    .endr
.endm

/* All that is linear in a round, on the side at this offset. Every register holds that side. */
.macro linear_steps side
    .set from, \side
    .irp parity, r0, r1, r2, r3, r4, r5, r6, r7, r8, r9
    ldr \parity, [state, #from]
    .set from, from + 4
    .endr
    add_parity \side+40, r0, r1, r2
    add_parity \side+52, r3, r4, r5
    add_parity \side+64, r6, r7, r8
    add_parity \side+76, r9, r0, r1
    add_parity \side+88, r2, r3, r4
    add_parity \side+100, r5, r6, r7
    add_parity \side+112, r8, r9, r0
    add_parity \side+124, r1, r2, r3
    add_parity \side+136, r4, r5, r6
    add_parity \side+148, r7, r8, r9
    add_parity \side+160, r0, r1, r2
    add_parity \side+172, r3, r4, r5
    add_parity \side+184, r6, r7, r8
    ldr r10, [state, #\side + 196]
    eor r9, r9, r10

    /* In this order, each overwrites a parity that is no longer needed. */
    theta_effect r10, r11, r8, r9, r2, r3
    theta_effect r2, r3, r2, r3, r6, r7
    theta_effect r6, r7, r6, r7, r0, r1
    theta_effect r0, r1, r0, r1, r4, r5
    theta_effect r4, r5, r4, r5, r8, r9

    move_column \side, 0, r10, r11, 0, 36, 3, 41, 18
    move_column \side, 1, r0, r1, 1, 44, 10, 45, 2
    move_column \side, 2, r2, r3, 62, 6, 43, 15, 61
    move_column \side, 3, r4, r5, 28, 55, 25, 21, 56
    move_column \side, 4, r6, r7, 27, 20, 39, 8, 14
.endm

/* Loads or stores one half of five lanes. */
.macro move_row operation, base, offset, registers:vararg
    .set at, \offset
    .irp register, \registers
    \operation \register, [\base, #at]
    .set at, at + 8
    .endr
.endm

/* Invokes a macro on the offset of each half of each row. */
.macro each_half_row step
    .irp offset, 0, 4, 40, 44, 80, 84, 120, 124, 160, 164
    \step \offset
    .endr
.endm

.macro begin_rounds sides
    sub sp, sp, #MOVED + \sides * SIDE
    address r4, round_constants
    str r4, [sp, #NEXT_CONSTANT]
.endm

/* Adds the round constant to side 0, and sets Z after the last. */
.macro iota
    ldr r4, [sp, #NEXT_CONSTANT]
    ldr r0, [state]
    ldr r1, [state, #4]
    ldm r4!, {r2, r3}
    eor r0, r0, r2
    eor r1, r1, r3
    str r0, [state]
    str r1, [state, #4]
    str r4, [sp, #NEXT_CONSTANT]
    address r3, round_constants_end
    cmp r4, r3
.endm

.macro plain_lane offset, x, y, z
    bic r12, \z, \y
    eor r12, r12, \x
    str r12, [state, #\offset]
.endm

.macro plain_chi offset
    move_row ldr, sp, MOVED+\offset, r0, r1, r2, r3, r4
    plain_lane \offset, r0, r1, r2
    plain_lane \offset+8, r1, r2, r3
    plain_lane \offset+16, r2, r3, r4
    plain_lane \offset+24, r3, r4, r0
    plain_lane \offset+32, r4, r0, r1
.endm

    .section .text.keccak_f1600, "ax", %progbits
    .global keccak_f1600
    .type keccak_f1600, %function
keccak_f1600:
    push {r3-r11, lr}
    mov state, r0
    begin_rounds 1
1:  linear_steps 0
    each_half_row plain_chi
    iota
    bne 1b
    add sp, sp, #MOVED + SIDE
    pop {r3-r11, pc}
    .size keccak_f1600, . - keccak_f1600

/* The five lanes of a row, and a sixth that starts as zero. The digit is the side. */
ba0 .req r0
be0 .req r1
bi0 .req r2
bo0 .req r3
bu0 .req r4
ba1 .req r5
be1 .req r6
bi1 .req r7
bo1 .req r8
bu1 .req r9
spare0 .req r10
spare1 .req r11

/*
 * out = in ^ (x and y_own) ^ (x and y_other), on the side of x; `and` is bic on side 0.
 * The two products must not meet, as their XOR is x y. So `in`, which is uniform, comes between
 * them in each register and in the result latch. The last XOR takes its product through latch A,
 * where the next x, of the other side, will not follow it.
 */
.macro add_products and, out, in, x, y_own, y_other
    \and scratch, \y_own, \x
    eor scratch, \in, scratch
    \and \out, \y_other, \x
    eor \out, \out, scratch
.endm

/* t ^= ~x & y, a masked Toffoli gate. */
.macro toffoli t0, t1, x0, x1, y0, y1
    add_products bic, \t0, \t0, \x0, \y0, \y1
    add_products and, \t1, \t1, \x1, \y1, \y0
.endm

/*
 * Chi as a sequence of Toffoli gates: Daemen, Dobraunig, Eichlseder, Gross, Mendel and Primas,
 * "Protecting against Statistical Ineffective Fault Attacks" (TCHES 2020). Each gate permutes the
 * masks, so the row and spare0 stay uniform, and spare0 is the next row's sharing of zero.
 */
.macro masked_chi offset
    move_row ldr, sp, MOVED+\offset, ba0, be0, bi0, bo0, bu0
    move_row ldr, sp, MOVED+SIDE+\offset, ba1, be1, bi1, bo1, bu1
    add_products and, spare1, spare0, bu1, ba1, ba0
    add_products bic, spare0, spare0, bu0, ba0, ba1
    toffoli ba0, ba1, be0, be1, bi0, bi1
    toffoli bi0, bi1, bo0, bo1, bu0, bu1
    toffoli bu0, bu1, ba0, ba1, be0, be1
    toffoli be0, be1, bi0, bi1, bo0, bo1
    eor bo0, bo0, spare0
    move_row str, state, \offset, ba0, be0, bi0, bo0, bu0
    mov scratch, state              /* clears: or bo1 would follow bo0 as a result */
    eor bo1, bo1, spare1
    move_row str, state, SIDE+\offset, ba1, be1, bi1, bo1, bu1
.endm

begin_function masked_keccak_f1600
    mov r5, r0
    draw_mask
    mov state, r5
    begin_rounds 2
    str r0, [sp, #SPARE_MASK]
1:  linear_steps 0
    linear_steps SIDE
    ldr spare0, [sp, #SPARE_MASK]
    str state, [sp, #SPARE_MASK]    /* clears: the next spare0 differs by products of this round */
    each_half_row masked_chi
    str spare0, [sp, #SPARE_MASK]
    iota
    bne 1b

    mov r0, sp
    mov r1, #MOVED + 2 * SIDE
    bl masked_wipe
    add sp, sp, #MOVED + 2 * SIDE
    mov zero, #0
end_function masked_keccak_f1600

/* Algorithms 5 and 6 of FIPS 202: an LFSR supplies the bits 2^j - 1 of each constant. */
    .section .rodata.keccak_round_constants, "a", %progbits
    .balign 4
round_constants:
    .set lfsr, 1
    .rept 24
    .set bits, 0
    .irp position, 0, 1, 3, 7, 15, 31, 63
    .set bits, bits | ((lfsr & 1) << \position)
    .set lfsr, (lfsr << 1) ^ ((lfsr >> 7) * 0x171)
    .endr
    .quad bits
    .endr
round_constants_end:
