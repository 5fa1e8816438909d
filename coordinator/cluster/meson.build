cluster_sources = files(
  'blueprint.c',
  'cluster.c',
  'deployment.c',
  'figures.c',
  'keeper.c',
  'machine.c',
  'members.c',
  'packing.c',
  'requests.c',
  'shelf.c',
  'snapshot.c',
  'speeds.c',
  'succession.c',
  'survey.c',
  'terms.c',
  'traffic.c',
  'troubles.c',
)
cluster_uses = [formats_dep, partition_dep, query_dep]
cluster_dep = declare_dependency(
  link_with: static_library('weft_cluster', cluster_sources, dependencies: cluster_uses),
  dependencies: cluster_uses)
