// Every work-item must get the sum of its group.
__kernel void gp_work_group_reduce(__global const uint* gp_in, __global uint* gp_out) {
    const uint gp_id = (uint)get_global_id(0);
    gp_out[gp_id] = work_group_reduce_add(gp_in[gp_id]);
}
