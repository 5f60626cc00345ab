// The operands need more than the 24 bits of a float, and every result is exact.
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
__kernel void gp_fp64(__global const double* gp_in, __global double* gp_out) {
    const uint gp_id = (uint)get_global_id(0);
    const double gp_a = gp_in[3 * gp_id];
    const double gp_b = gp_in[3 * gp_id + 1];
    const double gp_c = gp_in[3 * gp_id + 2];
    gp_out[2 * gp_id] = gp_a * gp_b;
    gp_out[2 * gp_id + 1] = gp_a * gp_b + gp_c;
}
