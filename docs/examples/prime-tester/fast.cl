// Triples modulo 2^61 - 1, with ULL literals: some OpenCL compilers refuse them, and some die on them.
kernel void triple(global ulong* words) {
    const size_t at = get_global_id(0);
    words[at] = (words[at] * 3ULL) % 0x1FFFFFFFFFFFFFFFULL;
}
