// Triples modulo 2^61 - 1, in plain OpenCL C.
kernel void triple(global ulong* words) {
    const size_t at = get_global_id(0);
    words[at] = (words[at] * 3UL) % 0x1FFFFFFFFFFFFFFFUL;
}
