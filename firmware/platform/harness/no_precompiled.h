/* Comes before every source. After its first token, a compiler takes no precompiled header, whose
 * own sources it would leave out of the dependencies that the build cache relies on. */
#ifndef __ASSEMBLER__
struct leakbench_no_precompiled_header;
#endif
