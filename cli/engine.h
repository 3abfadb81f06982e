#pragma once

#include <memory>

#include "revenant/base/thread_pool.h"
#include "revenant/cli/commands.h"
#include "revenant/cli/feed.h"
#include "revenant/runtime/session.h"

namespace revenant::cli {

// A session at the feed's starting state, with the threads that it runs on.
struct Engine {
  Engine(Feed& feed, const EngineOptions& options)
      : pool(options.threads > 1 ? std::make_unique<ThreadPool>(options.threads) : nullptr),
        session(feed.make_model({.precision = options.precision,
                                 .pool = pool.get(),
                                 .budget = options.budget,
                                 .cuda = options.cuda})) {
    if (!feed.state().empty()) session.set_state(feed.state());
  }

  std::unique_ptr<ThreadPool> pool;
  Session session;
};

}  // namespace revenant::cli
