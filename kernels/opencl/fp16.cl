// Unconditional: NVIDIA has half arithmetic without listing the extension.
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
__kernel void gp_fp16(__global const float* gp_in, __global float* gp_out) {
    const uint gp_id = (uint)get_global_id(0);
    const half gp_a = (half)gp_in[3 * gp_id];
    const half gp_b = (half)gp_in[3 * gp_id + 1];
    const half gp_c = (half)gp_in[3 * gp_id + 2];
    gp_out[2 * gp_id] = (float)(gp_a * gp_b);
    gp_out[2 * gp_id + 1] = (float)(gp_a * gp_b + gp_c);
}
