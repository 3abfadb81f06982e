// Pools of models that only an ONNX file can express.
#include <array>

#include "revenant/runtime/stream_pool.h"
#include "revenant/tests/export/onnx/support.h"

namespace revenant::onnx_test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

StreamPool pool_of(const std::string& graph) {
  return {Model(load_text(graph)), {{Dim("batch", {.max = 4}), 2}}};
}

// The first `count` outputs of a step of three streams, whose inputs count from 1.
std::vector<float> step_three(StreamPool& pool, size_t count) {
  const std::array<float, 6> x = {1, 2, 3, 4, 5, 6};
  std::vector<float> y(count);
  EXPECT_EQ(pool.step(std::array{pool.open(), pool.open(), pool.open()}, {x}, {y}), Status::kOk);
  return y;
}

TEST(OnnxPool, ShapesThatAreComputedFromTheBatchAreFollowed) {
  StreamPool pool = pool_of(R"(g (float[N, 2] x) => (float[N, 2] y)
      <int64[1] open = {-1}, int64[1] two = {2}> {
    n = Shape<end = 1>(x)
    twice = Mul(n, two)
    flat = Reshape(x, twice)
    ones = ConstantOfShape<value = float[1] {1}>(twice)
    sum = Add(flat, ones)
    sizes = Concat<axis = 0>(n, open)
    y = Reshape(sum, sizes)
  })");
  EXPECT_TRUE(pool.is_batched()) << pool.why_in_turn();
  EXPECT_THAT(step_three(pool, 6), ElementsAre(2, 3, 4, 5, 6, 7));
}

TEST(OnnxPool, AFinalSqueezeIsBatched) {
  StreamPool pool = pool_of(R"(g (float[N, 2] x) => (float[N] y) <int64[1] one = {1}> {
    sum = ReduceSum(x, one)
    squeezed = Squeeze(sum)
    y = Neg(squeezed)
  })");
  EXPECT_TRUE(pool.is_batched()) << pool.why_in_turn();
  EXPECT_THAT(step_three(pool, 3), ElementsAre(-3, -7, -11));
}

TEST(OnnxPool, ASqueezeWhoseRankMattersRunsInTurn) {
  StreamPool pool = pool_of(R"(g (float[N, 2] x) => (float[N, 2] y) <int64 first = {0}> {
    squeezed = Squeeze(x)
    y = CumSum(squeezed, first)
  })");
  EXPECT_THAT(pool.why_in_turn(), HasSubstr("Squeeze"));
  EXPECT_THAT(step_three(pool, 6), ElementsAre(1, 3, 3, 7, 5, 11));
}

TEST(OnnxPool, ALoopThatStacksItsItemsIsBatched) {
  StreamPool pool = pool_of(R"(g (float[N, 2] x) => (float[2, N, 2] y)
      <int64 trips = {2}, bool yes = {1}> {
    last, y = Loop(trips, yes, x) <body = b (int64 i, bool go, float[N, 2] h)
        => (bool again, float[N, 2] next, float[N, 2] item) {
      again = Identity(go)
      next = Add(h, x)
      item = Identity(h)
    }>
  })");
  EXPECT_TRUE(pool.is_batched()) << pool.why_in_turn();
  EXPECT_THAT(step_three(pool, 12), ElementsAre(1, 2, 3, 4, 5, 6, 2, 4, 6, 8, 10, 12));
}

TEST(OnnxPool, PoolingIndicesCountFromEachStreamsOwnStart) {
  StreamPool pool = pool_of(R"(g (float[N, 2] x) => (float[N, 1, 1] y) <int64[1] one = {1}> {
    channels = Unsqueeze(x, one)
    best, place = MaxPool<kernel_shape = [2]>(channels)
    y = Cast<to = 1>(place)
  })");
  EXPECT_THAT(pool.why_in_turn(), HasSubstr("MaxPool"));
  EXPECT_THAT(step_three(pool, 3), ElementsAre(1, 1, 1));
}

TEST(OnnxPool, ABroadcastThatOnlyOneRowAllowsIsNotBatched) {
  // With one row this adds each of four numbers to it. With four, it adds one to each row.
  StreamPool pool = pool_of(R"(g (float[N, 2] x) => (float[N, 2] y)
      <float[4, 1] offsets = {0, 10, 20, 30}> {
    shifted = Add(x, offsets)
    n = Shape<end = 1>(x)
    zero = Constant<value_ints = [0]>()
    y = Slice(shifted, zero, n)
  })");
  EXPECT_FALSE(pool.is_batched());
  EXPECT_THAT(step_three(pool, 6), ElementsAre(1, 2, 3, 4, 5, 6));
}

}  // namespace
}  // namespace revenant::onnx_test
