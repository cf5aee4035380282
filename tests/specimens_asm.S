/* Functions whose leaks and faults must not depend on a compiler. Most are f(y[2], x[2]). */
    .syntax unified
    .thumb
    .text

.macro function name
    .global \name
    .type \name, %function
\name:
.endm

/* Copies one share, and then leaves none of it in a register, latch or bus. r12 is zero. */
.macro copy_share offset
    ldr r2, [r1, #\offset]
    str r2, [r0, #\offset]
    eor r2, r12, r12
    str r12, [sp, #-8]
    ldr r3, [sp, #-8]
.endm

/* y = x */
function sound
    mov r12, #0
    copy_share 0
    copy_share 4
    bx lr

/* y = x */
function overwrites
    mov r12, #0
    ldr r2, [r1]                /* FIRST SHARE */
    str r2, [r0]
    eor r3, r12, r12
    str r12, [sp, #-8]
    ldr r3, [sp, #-8]
    ldr r2, [r1, #4]            /* SECOND SHARE */
    str r2, [r0, #4]
    bx lr

/* y[0] = x, unshared */
function unmasks
    ldrd r2, r3, [r1]
    eor r2, r2, r3
    str r2, [r0]
    str r0, [sp, #-8]           /* or the caller's next load would show x */
    ldr r3, [sp, #-8]
    bx lr

/* y[0] = the lowest byte of x, unshared, with no leak but that of y itself */
function publishes
    push {r0, r1, r4, lr}
    bl sound
    pop {r0, r1, r4, lr}
    str r12, [r0]
    str r12, [r0, #4]
    ldrb r2, [r1]
    str r12, [sp, #-8]
    ldr r3, [sp, #-8]
    ldrb r3, [r1, #4]
    eor r12, r2, r3
    str r12, [r0]
    bx lr

function ignores
    bx lr

/* Calls sound, and then unmasks. */
function two_parts
    push {r4, lr}
first_part:
    bl sound
second_part:
    bl unmasks                  /* CALLS UNMASKS */
    pop {r4, pc}

/* Both shares are handled in one step, and no term depends on both. */
function side_by_side
    mov r12, #0
    ldr r2, [r1]
    str r12, [sp, #-8]
    ldr r3, [sp, #-8]
    ldr r3, [r1, #4]
    eor r0, r12, r12
    tst r12, r12
    umull r0, r1, r12, r12
    mla r0, r12, r2, r3         /* TWO LATCHES */
    bx lr

/* Draws until it has a mask that is not zero, as multiplicative masking does. */
function needs_nonzero_mask
    push {r0, r1, r4, lr}
1:  bl board_random_word
    cmp r0, #0
    beq 1b
    pop {r0, r1, r4, lr}
    b sound

/* The same loop, and the secret is never read. */
function only_draws_nonzero_mask
    push {r4, lr}
1:  bl board_random_word
    cmp r0, #0
    beq 1b
    pop {r4, pc}

function traps_on_zero_share
    push {r4, lr}
    bl sound
    ldr r2, [r1, #4]
    cbz r2, 1f
    pop {r4, pc}
1:  udf #0

/* One trace in 128 takes a detour. */
function rare_detour
    push {r0, r1, r4, lr}
    bl board_random_word
    and r0, r0, #127
    cmp r0, #1
    bne 1f
    nop                         /* DETOUR */
1:  pop {r0, r1, r4, lr}
    b sound

function clobbers
    mov r4, #1
    mov r9, #2
    b sound

function undefined
    udf #0                      /* UNDEFINED */

function wild_read
    mov r2, #0x60000000
    ldr r2, [r2]                /* WILD READ */
    bx lr

function writes_flash
    mov r2, #0x08000000
    str r2, [r2]                /* FLASH WRITE */
    bx lr

function endless
    b endless                   /* ENDLESS */

function deep_stack
    sub sp, sp, #1024           /* DEEP STACK */
    add sp, sp, #1024
    b sound

/* Reads the F4's RNG twice without waiting. */
function hasty_rng
    ldr r2, =0x50060808
    ldr r3, [r2]
    ldr r3, [r2]
    b sound
