/* y = (x == 0), for a non-zero x. A skip of each marked instruction has that outcome. */
    .syntax unified
    .thumb
    .global check, alarm
    .type check, %function
    .type alarm, %function
check:
    ldr r1, [r1]
    movs r2, #0
    cbnz r1, 1f         /* EXPLOITABLE */
    movs r2, #1
1:  adds r2, r2, #2
    subs r2, r2, #2     /* WRONG_OUTPUT */
    str r2, [r0]
    b 2f                /* DETECTED */
    b.w alarm
2:  b 3f                /* CRASH */
    udf #0
3:  b 5f                /* HANG */
4:  b 4b
5:  bx lr
    udf #0
    .size check, . - check
alarm:
    bx lr
    .size alarm, . - alarm
