#pragma once

#include <deque>
#include <functional>
#include <map>

#include "src/refine/protocol.hpp"
#include "verglas/maximization/parameters.hpp"

namespace verglas::refine {

struct HalfOutcome {
  maximization::Evidence evidence;
  std::vector<int> holders;  ///< The workers that have sums for this half.
};

/// The master's side of the transactions. It hands out batches, and grants each one's commit to one
/// worker, so that every row counts once. It neither waits nor reads a clock: events come with
/// their time, in seconds from the start.
class Dispatcher {
 public:
  struct Plan {
    /// [half][node]: the rows that are best processed there, in the order to hand them out.
    std::vector<std::vector<std::deque<Index>>> rows;
    NodeMap nodes;
    std::vector<int> workers;  ///< They have loaded the references of each half in turn.
    double load_seconds = 0;
  };

  struct Orders {
    std::function<void(int worker, const Command&)> send;
    std::function<LoadReferences(int worker, int half)> load;
    std::function<BeginHalf(int half)> begin;
    std::function<expectation::ParticleTask(Index row)> task;
  };

  struct Counts {
    Index batches = 0;
    Index aborted = 0;  ///< For lack of memory.
    Index repeated = 0;
    Index largest_batch = 0;  ///< The most particles that suit any worker at once.
  };

  Dispatcher(Plan plan, Orders orders);

  void take(int worker, Reply reply, double now);
  /// All that the worker has done since the start is done again.
  void lose(int worker, double now);
  /// Lets idle workers repeat the batches of slow ones. To be called many times a second.
  void help_stragglers(double now);
  /// Hands out nothing more. If `at_once`, it also refuses the commits that are still open.
  void wind_down(bool at_once, double now);

  [[nodiscard]] bool has_ended() const { return serving_ == 0; }
  [[nodiscard]] Index rows_done() const { return rows_done_; }
  [[nodiscard]] Counts counts() const { return counts_; }
  /// Of those that are serving, the one that has been silent longest.
  [[nodiscard]] int slowest_worker() const;
  /// Once it has ended.
  [[nodiscard]] std::vector<HalfOutcome> outcomes() const;

 private:
  enum class State : std::uint8_t { kBeginning, kWorking, kEnding, kFree, kAbsent };

  struct Batch {
    int half;
    std::vector<Index> rows;
    int too_large_for = -1;      ///< A worker that could not fit this single row.
    std::vector<int> runners{};  ///< Those that have not been refused.
    bool is_granted = false;
  };

  /// Kept as they came, since workers would wait while they were copied together.
  struct Results {
    std::vector<model::BatchFit> fits;
    maximization::Evidence totals;
  };

  struct Member {
    State state = State::kAbsent;
    int half = 0;
    HalfBegun capacity{};
    std::map<Index, Index> batches{};  ///< The size of each that it has not yet ended.
    double began_at = 0;
    double heard_at = 0;
    Index rows_done = 0;               ///< Since it began.
    std::map<int, Results> results{};  ///< By half.

    /// Judged by its pace so far.
    [[nodiscard]] double seconds_for(Index rows) const;
  };

  struct Half {
    std::vector<std::deque<Index>> rows;
    std::deque<Batch> retries{};
    Index left = 0;  ///< In `rows` and `retries`.
    Index handed_out = 0;
    Index open = 0;  ///< Batches.
    int workers = 0;
  };

  void begin(int worker, int half, bool must_load);
  void leave(int worker, State state);
  void move_on(int worker);
  [[nodiscard]] bool has_room(const Member& member) const;
  void supply(int worker);
  void supply_all();
  [[nodiscard]] Index batch_size(const Member& member) const;
  [[nodiscard]] std::optional<Batch> next_batch(int worker);
  [[nodiscard]] bool is_worth_joining(int half) const;
  void hand_over(int worker, Index id);
  void grant(int worker, Index id);
  void complete(int worker, BatchDone done);
  void abort(int worker, const BatchAborted& aborted);
  Batch close(Index id);
  void retry(Batch batch);
  [[nodiscard]] std::optional<Index> batch_to_repeat(int helper) const;

  NodeMap nodes_;
  Orders orders_;
  double load_seconds_;
  std::vector<Half> halves_;
  std::vector<Member> members_;
  std::map<Index, Batch> open_;
  double now_ = 0;
  bool winding_down_ = false;
  int serving_ = 0;
  Index rows_done_ = 0;
  Counts counts_;
};

}  // namespace verglas::refine
