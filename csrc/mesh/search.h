// The nearest triangle of each point in a packet.
#pragma once

#include "index/traverse.h"
#include "mesh/mesh.h"

namespace p2s {
namespace {

template <class T>
struct TriangleSearch {
  const Tree<T>& tree;
  const Triangle<T>* triangles;
  const Vec3<Values<T>> from;
  Values<T> least = splat<Values<T>>(kInfinity<T>);

  P2S_PACKET auto wants(Values<T> distance, Rows<T>) const { return distance < least; }
  P2S_PACKET bool takes_whole(Node) const { return false; }

  P2S_PACKET void visit(Node leaf) {
    for (int place = leaf.first_place(), end = place + tree.points_in(leaf); place < end; ++place) {
      const Triangle<T>& triangle = triangles[tree.row(place)];
      const Box<T> box{triangle.low, 0, triangle.high};
      if (lanes_below(box.squared_distance(from), least)) {
        least = lesser(triangle.squared_distance(from), least);
      }
    }
  }
};

template <class T>
P2S_PACKET void measure_packet(const MeshDistance<T>& job, int64_t cloud, int first) {
  const Packet<T> packet(job.points, cloud, first);
  const Tree<T> tree = job.centres.tree(cloud);
  const bool sound = tree.count > 0 && tree.finite();
  TriangleSearch<T> search{tree, job.triangles + job.centres.clouds.row(cloud), packet.position};
  if (packet.real() && sound) traverse(tree, packet.position, search);
  const Values<T> distances = root(search.least);
  packet.each_row([&](int lane, int row) P2S_INLINE_LAMBDA {
    const T distance = sound && !packet.is_spoiled(lane) ? lane_of(distances, lane) : kNan<T>;
    job.distances[job.points.clouds.row(cloud, row)] = row < packet.count ? distance : 0;
  });
}

}  // namespace
}  // namespace p2s
