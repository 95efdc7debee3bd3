// Sums and maxima over a workgroup, in a fixed order. Every thread must call, and every thread gets the result.
shared float subgroup_results[SUBGROUPS];

void share_result(float result) {
  barrier();
  if (LANE == 0) subgroup_results[gl_SubgroupID] = result;
  barrier();
}

float workgroup_sum(float value) {
  share_result(subgroupAdd(value));
  value = 0;
  for (uint i = LANE; i < SUBGROUPS; i += SUBGROUP) value += subgroup_results[i];
  return subgroupAdd(value);
}

float workgroup_max(float value) {
  share_result(subgroupMax(value));
  for (uint i = LANE; i < SUBGROUPS; i += SUBGROUP) value = max(value, subgroup_results[i]);
  return subgroupMax(value);
}
