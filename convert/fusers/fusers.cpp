#include "convert/fusers/fusers.h"

#include "convert/graph/rewrites.h"

namespace paddle::convert {

Graph fuse(const Graph& graph) { return rebuild(graph); }

}  // namespace paddle::convert
