#include <random>

#include "revenant/tensor/symbolic/guards.h"
#include "revenant/tests/support/checks.h"

namespace revenant::test {
namespace {

TEST(Dim, PrintsSimplified) {
  const Dim t("time");
  const Dim b("batch");
  EXPECT_EQ(to_string((t + 1) * 2 - t), "time + 2");
  EXPECT_EQ(to_string(b * t * 6 / (b * 2)), "3*time");
  EXPECT_EQ(to_string((t * 4 + 6) / 2), "2*time + 3");
  EXPECT_EQ(to_string(t / 2 / 3), "time//6");
  EXPECT_EQ(to_string(min(t, t + 3)), "time");
  EXPECT_EQ(to_string(max(max(t - 1, 0) - 1, 0)), "max(time - 2, 0)");
  EXPECT_EQ(to_string(max(Dim("n", {.min = 5}), 3)), "n");
  EXPECT_EQ(to_string(Dim("odd `name`")), "`odd ``name```");
}

TEST(Dim, DividesAsPythonDoes) {
  EXPECT_EQ(Dim(-7) / 2, -4);
  EXPECT_EQ(Dim(-7) % 2, 1);
  EXPECT_EQ(Dim(7) % -2, -1);
  EXPECT_TRUE(refuses([] { return Dim(1) / 0; }, {"zero"}));
  EXPECT_TRUE(refuses([] { return Dim(INT64_MAX) + 1; }, {"overflows"}));
}

TEST(Dim, ValueOfASymbolNamesTheCaller) {
  EXPECT_TRUE(refuses([] { Dim("time").value(); }, {"dim_test.cc:", "time", "scan()"}));
}

TEST(Dim, ComparingRecordsAGuardUnlessTheRangeDecides) {
  const symbolic::GuardScope scope;
  const Dim time("time", {.min = 2, .example = 20});
  EXPECT_TRUE(time > 1);
  EXPECT_TRUE(scope.guards().empty());
  EXPECT_FALSE(time <= 10);
  EXPECT_TRUE(time > 5);
  ASSERT_EQ(scope.guards().size(), 1);
  EXPECT_EQ(to_string(scope.guards()[0]), "time >= 11");
  EXPECT_TRUE(refuses([] { return Dim("other") > 3; }, {"other", "example"}));
}

Dim random_expression(std::mt19937& random, const Dim& a, const Dim& b, int depth) {
  const auto kind = random() % (depth == 0 ? 3 : 10);
  if (kind < 3) return Shape{a, b, static_cast<int64_t>(random() % 9) - 3}[kind];
  const Dim left = random_expression(random, a, b, depth - 1);
  const Dim right = random_expression(random, a, b, depth - 1);
  const int64_t divisor = 2 + static_cast<int64_t>(random() % 4);
  return Shape{left + right,   left - right,     left * right,    left / divisor,
               left % divisor, min(left, right), max(left, right)}[kind - 3];
}

TEST(Dim, SimplifyingBoundsAndSpellingKeepTheValue) {
  const auto symbol = [](std::string_view name) {
    return Dim(name, {.max = name == "a" ? 12 : INT64_MAX});
  };
  for (uint32_t seed = 0; seed < 1500; ++seed) {
    std::mt19937 random(seed);
    const Dim expression = random_expression(random, symbol("a"), symbol("b"), 3);
    const Dim parsed = symbolic::parse_dim(to_string(expression), symbol);
    for (const auto& [a, b] : {std::pair{0, 0}, {1, 7}, {12, 2}, {5, 31}}) {
      random.seed(seed);
      const int64_t expected = random_expression(random, a, b, 3).value();
      ASSERT_EQ(symbolic::evaluate(expression, {{"a", a}, {"b", b}}), expected) << expression;
      ASSERT_EQ(symbolic::evaluate(parsed, {{"a", a}, {"b", b}}), expected) << expression;
      ASSERT_LE(symbolic::lower_bound(expression), expected) << expression;
      ASSERT_GE(symbolic::upper_bound(expression), expected) << expression;
    }
  }
}

TEST(Dim, AnOrdinarySizeNeverReachesAnExtreme) {
  const Dim size = Dim("batch") * Dim("time") * 160 - 1;
  for (const int64_t end : {INT64_MAX, INT64_MAX - 1, int64_t{1} << 62}) {
    EXPECT_TRUE(min(size, end).same_as(size));
    EXPECT_TRUE(max(-size, -end).same_as(-size));
    EXPECT_TRUE(size != end);
  }
}

TEST(Dim, AHugeExpressionMayPassAnExtreme) {
  constexpr int64_t kExtreme = int64_t{1} << 62;
  const auto huge = [](const Dim& n) {
    const Dim cube = n * n * n;
    return Shape{n + kExtreme, n * (kExtreme / 16), max(n * (kExtreme / 16), 7),
                 cube * cube * cube * cube * cube};
  };
  const Shape sizes = huge(Dim("n"));
  for (size_t i = 0; i < sizes.size(); ++i) {
    EXPECT_TRUE(min(sizes[i], INT64_MAX).same_as(sizes[i]));
    EXPECT_EQ(symbolic::prove({sizes[i], symbolic::Relation::kEqual, kExtreme}), std::nullopt);
    for (const int64_t n : {0, 16, 18}) {
      const int64_t value = huge(n)[i].value();
      EXPECT_EQ(symbolic::evaluate(max(sizes[i], kExtreme), {{"n", n}}), std::max(value, kExtreme));
      EXPECT_EQ(symbolic::evaluate(max(-kExtreme, -sizes[i]), {{"n", n}}),
                std::max(-kExtreme, -value));
    }
  }
}

TEST(Dim, BoundsHoldWhereAnExtremeIsAnOperand) {
  const Dim n("n", {.min = 1, .max = 30});
  const Dim minus_one("minus_one", {.min = -1, .max = -1});
  for (const Dim& size : {INT64_MAX / n, INT64_MIN / n, minus_one * INT64_MAX}) {
    for (const int64_t at : {1, 7, 30}) {
      const std::optional<int64_t> value = symbolic::evaluate(size, {{"n", at}, {"minus_one", -1}});
      EXPECT_LE(symbolic::lower_bound(size), value) << size;
      EXPECT_GE(symbolic::upper_bound(size), value) << size;
    }
  }
  EXPECT_EQ(symbolic::lower_bound(INT64_MAX), INT64_MAX);
  EXPECT_EQ(symbolic::upper_bound(INT64_MIN), INT64_MIN);
}

TEST(Dim, BadSpellingsAreRefused) {
  for (const std::string& source : {std::string("a +"), std::string("min(a"), std::string("`a"),
                                    std::string("a b"), std::string(500, '(')}) {
    EXPECT_TRUE(refuses(
        [&] { symbolic::parse_dim(source, [](std::string_view name) { return Dim(name); }); },
        {"cannot be read"}));
  }
}

}  // namespace
}  // namespace revenant::test
