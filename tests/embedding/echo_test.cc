// Runs a model that revenant_model has put into this program. It needs no library for tests, so
// it links for every platform.
#include "tests/embedding/echo.h"

#include <array>

#include "revenant/runtime/session.h"

int main() {
  revenant::Session session{revenant::Model(models::echo())};
  session.prepare({{4}});
  std::array<float, 4> block = {2, 4, 0, 0};
  if (session.step({block}, {block}) != revenant::Status::kOk) return 1;
  return block == std::array<float, 4>{2, 4, 1, 2} ? 0 : 2;
}
