#include "dispatcher.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace verglas::refine {
namespace {

/// A move costs the references' transform, and then the transfer of a second set of sums. Helping
/// saves only part of the time that is left.
constexpr double kLoadsPerWorthwhileMove = 5;
/// A repeat that loses keeps its worker until the search is over, so it must be likely to win.
constexpr double kLeastGainOfRepeat = 3;
/// A batch's messages take the master about a fifth of this. So it keeps up with any number of
/// workers, if their batches last so long for each of them.
constexpr double kBatchSecondsPerWorker = 1e-3;
/// Of many workers, each gets its batches one at a time, so that the last need not wait long to
/// start.
constexpr Index kBatchesInOneRound = 64;
/// Until a worker's pace is known.
constexpr double kFirstParticleSeconds = 1e-3;

}  // namespace

double Dispatcher::Member::seconds_for(Index rows) const {
  return rows_done == 0
             ? 0
             : (heard_at - began_at) * static_cast<double>(rows) / static_cast<double>(rows_done);
}

Dispatcher::Dispatcher(Plan plan, Orders orders)
    : nodes_(std::move(plan.nodes)),
      orders_(std::move(orders)),
      load_seconds_(plan.load_seconds),
      members_(nodes_.workers()) {
  for (auto& rows : plan.rows) {
    Half& half = halves_.emplace_back(Half{std::move(rows)});
    for (const std::deque<Index>& queue : half.rows) half.left += std::ssize(queue);
  }
  for (std::size_t i = 0; i < plan.workers.size(); ++i) {
    begin(plan.workers[i], static_cast<int>(i % halves_.size()), false);
  }
}

void Dispatcher::take(int worker, Reply reply, double now) {
  Member& member = members_[worker];
  member.heard_at = now_ = now;
  if (const auto* begun = std::get_if<HalfBegun>(&reply)) {
    member.state = State::kWorking;
    member.capacity = *begun;
    counts_.largest_batch = std::max(counts_.largest_batch, begun->usual_particles);
    member.began_at = now;
    member.rows_done = 0;
    supply(worker);
  } else if (const auto* request = std::get_if<CommitRequest>(&reply)) {
    grant(worker, request->batch);
    supply(worker);
  } else if (auto* done = std::get_if<BatchDone>(&reply)) {
    complete(worker, std::move(*done));
  } else if (const auto* aborted = std::get_if<BatchAborted>(&reply)) {
    abort(worker, *aborted);
  } else if (const auto* ended = std::get_if<HalfEnded>(&reply)) {
    member.results[member.half].totals.add({.fits = {},
                                            .direction_sums = ended->direction_sums,
                                            .optics_totals = ended->optics_totals});
    --serving_;
    member.state = State::kFree;
    move_on(worker);
  } else {
    VERGLAS_ASSERT(std::holds_alternative<ReferencesLoaded>(reply));
  }
}

void Dispatcher::begin(int worker, int half, bool must_load) {
  Member& member = members_[worker];
  member.state = State::kBeginning;
  member.half = half;
  member.heard_at = now_;
  ++halves_[half].workers;
  ++serving_;
  if (must_load) orders_.send(worker, orders_.load(worker, half));
  orders_.send(worker, orders_.begin(half));
}

void Dispatcher::leave(int worker, State state) {
  Member& member = members_[worker];
  if (member.state == State::kBeginning || member.state == State::kWorking)
    --halves_[member.half].workers;
  member.state = state;
}

bool Dispatcher::is_worth_joining(int index) const {
  const Half& half = halves_[index];
  if (winding_down_ || half.left == 0) return false;
  const double seconds_left =
      now_ * static_cast<double>(half.left) / static_cast<double>(half.handed_out + 1);
  return half.workers == 0 || seconds_left > kLoadsPerWorthwhileMove * load_seconds_;
}

void Dispatcher::move_on(int worker) {
  for (int half = 0; half < std::ssize(halves_); ++half) {
    if (is_worth_joining(half)) return begin(worker, half, true);
  }
}

/// A worker has a batch in each stream and one in reserve, so it never waits for the master. Near
/// the end it has only what keeps it busy, and the last rows go to whoever is ready first.
bool Dispatcher::has_room(const Member& member) const {
  const Index held = std::ssize(member.batches);
  if (held < std::max(2, member.capacity.streams - 1)) return true;
  Index rows = 0;
  for (const auto& [id, size] : member.batches) rows += size;
  const Half& half = halves_[member.half];
  return held <= member.capacity.streams && rows * half.workers <= half.left;
}

/// With no batch left to get, a worker stays, to help stragglers, until its half is done or the
/// other calls.
void Dispatcher::supply(int worker) {
  Member& member = members_[worker];
  if (member.state == State::kFree) return move_on(worker);
  if (member.state != State::kWorking) return;
  const Index most_new = ceil_div(kBatchesInOneRound, std::ssize(members_));
  for (Index i = 0; i < most_new && has_room(member); ++i) {
    std::optional<Batch> batch = next_batch(worker);
    if (!batch) break;
    Half& half = halves_[member.half];
    half.left -= std::ssize(batch->rows);
    half.handed_out += std::ssize(batch->rows);
    ++half.open;
    open_.emplace(counts_.batches, std::move(*batch));
    hand_over(worker, counts_.batches++);
  }
  const Half& own = halves_[member.half];
  const int other = (member.half + 1) % static_cast<int>(halves_.size());
  const bool may_go =
      winding_down_ || (own.left == 0 && (own.open == 0 || is_worth_joining(other)));
  if (member.batches.empty() && may_go) {
    leave(worker, State::kEnding);
    orders_.send(worker, EndHalf{});
  }
}

void Dispatcher::supply_all() {
  for (int worker = 0; worker < std::ssize(members_); ++worker) supply(worker);
}

Index Dispatcher::batch_size(const Member& member) const {
  const auto& [usual, streams, most] = member.capacity;
  const Half& half = halves_[member.half];
  // Batches shrink towards the end, so that the streams finish together.
  const Index share = ceil_div(half.left, Index{half.workers} * (streams + 1));
  const Index least = ceil_div(usual, 4);
  const auto suits_master = [&](double particle_seconds) {
    const double seconds = kBatchSecondsPerWorker * static_cast<double>(members_.size());
    return static_cast<Index>(std::clamp<double>(
        seconds / particle_seconds, static_cast<double>(usual), static_cast<double>(most)));
  };
  if (member.rows_done == 0) return std::clamp(share, least, suits_master(kFirstParticleSeconds));
  const Index wanted = suits_master(member.seconds_for(1));
  return std::clamp(share, least + (wanted - usual) / 4, wanted);
}

std::optional<Dispatcher::Batch> Dispatcher::next_batch(int worker) {
  const Member& member = members_[worker];
  Half& half = halves_[member.half];
  if (winding_down_) return std::nullopt;
  const auto suits = [&](const Batch& batch) {
    return batch.too_large_for != worker || half.workers == 1;
  };
  if (const auto found = std::find_if(half.retries.begin(), half.retries.end(), suits);
      found != half.retries.end()) {
    Batch batch = std::move(*found);
    half.retries.erase(found);
    return batch;
  }
  // Its own node's rows come first. Then it takes from the end of the longest queue.
  std::deque<Index>* queue = &half.rows[nodes_.node_of[worker]];
  const bool is_local = !queue->empty();
  const auto shorter = [](const auto& a, const auto& b) { return a.size() < b.size(); };
  if (!is_local) queue = &*std::max_element(half.rows.begin(), half.rows.end(), shorter);
  if (queue->empty()) return std::nullopt;
  const Index count = std::min(std::ssize(*queue), batch_size(member));
  const auto first = is_local ? queue->begin() : queue->end() - count;
  Batch batch{member.half, {first, first + count}};
  queue->erase(first, first + count);
  return batch;
}

void Dispatcher::hand_over(int worker, Index id) {
  Batch& batch = open_.at(id);
  batch.runners.push_back(worker);
  members_[worker].batches[id] = std::ssize(batch.rows);
  ProcessBatch command{id, {}};
  command.tasks.reserve(batch.rows.size());
  for (const Index row : batch.rows) command.tasks.push_back(orders_.task(row));
  orders_.send(worker, std::move(command));
}

void Dispatcher::grant(int worker, Index id) {
  const auto found = open_.find(id);
  // Otherwise its refusal is on the way.
  if (found == open_.end() ||
      std::count(found->second.runners.begin(), found->second.runners.end(), worker) == 0)
    return;
  Batch& batch = found->second;
  for (const int runner : batch.runners) orders_.send(runner, Verdict{id, runner == worker});
  batch.runners = {worker};
  batch.is_granted = true;
}

Dispatcher::Batch Dispatcher::close(Index id) {
  Batch batch = std::move(open_.extract(id).mapped());
  --halves_[batch.half].open;
  return batch;
}

void Dispatcher::complete(int worker, BatchDone done) {
  VERGLAS_ASSERT(open_.at(done.batch).is_granted && open_.at(done.batch).runners.front() == worker);
  const Batch batch = close(done.batch);
  Member& member = members_[worker];
  member.batches.erase(done.batch);
  member.results[batch.half].fits.push_back(std::move(done.fit));
  member.rows_done += std::ssize(batch.rows);
  rows_done_ += std::ssize(batch.rows);
  halves_[batch.half].open == 0 ? supply_all() : supply(worker);
}

void Dispatcher::retry(Batch batch) {
  Half& half = halves_[batch.half];
  half.left += std::ssize(batch.rows);
  half.retries.push_back(std::move(batch));
}

void Dispatcher::abort(int worker, const BatchAborted& aborted) {
  members_[worker].batches.erase(aborted.batch);
  const auto found = open_.find(aborted.batch);
  if (found == open_.end() || std::erase(found->second.runners, worker) == 0 ||
      !found->second.runners.empty()) {
    return supply(worker);
  }
  const Batch batch = close(aborted.batch);
  if (batch.is_granted || batch.too_large_for >= 0) {
    throw Error(fmt::format("rank {}: {}", rank_of(worker), aborted.problem), aborted.hint);
  }
  ++counts_.aborted;
  const auto middle = batch.rows.begin() + std::ssize(batch.rows) / 2;
  if (batch.rows.size() > 1) retry({batch.half, {batch.rows.begin(), middle}});
  retry({batch.half, {middle, batch.rows.end()}, batch.rows.size() > 1 ? -1 : worker});
  supply_all();
}

void Dispatcher::lose(int worker, double now) {
  now_ = now;
  Member& member = members_[worker];
  if (member.state != State::kFree) --serving_;
  leave(worker, State::kAbsent);
  const auto put_back = [&](int half, Index row) {
    halves_[half].rows[nodes_.node_of[worker]].push_back(row);
    ++halves_[half].left;
  };
  for (const auto& [half, results] : std::exchange(member.results, {})) {
    for (const model::BatchFit& batch : results.fits) {
      for (const model::ParticleFit& fit : batch.particles) put_back(half, fit.particle);
      rows_done_ -= std::ssize(batch.particles);
    }
  }
  for (const auto& [id, size] : std::exchange(member.batches, {})) {
    const auto found = open_.find(id);
    if (found == open_.end() || std::erase(found->second.runners, worker) == 0 ||
        !found->second.runners.empty())
      continue;
    for (const Index row : close(id).rows) put_back(member.half, row);
  }
  supply_all();
}

void Dispatcher::wind_down(bool at_once, double now) {
  now_ = now;
  winding_down_ = true;
  std::vector<Index> refused;
  for (const auto& [id, batch] : open_) {
    if (at_once && !batch.is_granted) refused.push_back(id);
  }
  for (const Index id : refused) {
    for (const int runner : close(id).runners) orders_.send(runner, Verdict{id, false});
  }
  supply_all();
}

std::optional<Index> Dispatcher::batch_to_repeat(int helper) const {
  const Member& own = members_[helper];
  std::optional<Index> choice;
  double longest = 0;
  for (const Member& other : members_) {
    if (other.state != State::kWorking || other.half != own.half) continue;
    Index ahead = 0;
    for (const auto& [id, size] : other.batches) {
      ahead += size;
      const auto found = open_.find(id);
      if (found == open_.end() || found->second.is_granted || found->second.runners.size() > 1 ||
          found->second.too_large_for >= 0 || size > own.capacity.most_particles)
        continue;
      // A batch has one stream, and so a share of its worker's pace.
      const double theirs = std::max(other.seconds_for(ahead), now_ - other.heard_at);
      if (theirs >= longest &&
          theirs > kLeastGainOfRepeat * own.seconds_for(size * own.capacity.streams)) {
        longest = theirs;
        choice = id;
      }
    }
  }
  return choice;
}

void Dispatcher::help_stragglers(double now) {
  now_ = now;
  std::vector<bool> is_hopeless(halves_.size());
  for (int worker = 0; worker < std::ssize(members_) && !winding_down_; ++worker) {
    const Member& member = members_[worker];
    // The other half may have turned out slower than it looked.
    if (member.state == State::kFree) move_on(worker);
    if (member.state != State::kWorking || !member.batches.empty() || member.rows_done == 0 ||
        is_hopeless[member.half])
      continue;
    const std::optional<Index> id = batch_to_repeat(worker);
    is_hopeless[member.half] = !id;
    if (!id) continue;
    ++counts_.repeated;
    hand_over(worker, *id);
  }
}

int Dispatcher::slowest_worker() const {
  const auto heard_at = [](const Member& member) {
    const bool is_awaited = member.state == State::kBeginning || member.state == State::kEnding ||
                            !member.batches.empty();
    return std::pair(!is_awaited, member.heard_at);
  };
  const auto earlier = [&](const Member& a, const Member& b) { return heard_at(a) < heard_at(b); };
  return static_cast<int>(std::min_element(members_.begin(), members_.end(), earlier) -
                          members_.begin());
}

std::vector<HalfOutcome> Dispatcher::outcomes() const {
  std::vector<HalfOutcome> outcomes(halves_.size());
  for (std::size_t half = 0; half < halves_.size(); ++half)
    outcomes[half].evidence.fits.particles.reserve(halves_[half].handed_out);
  for (int worker = 0; worker < std::ssize(members_); ++worker) {
    for (const auto& [half, results] : members_[worker].results) {
      if (results.fits.empty()) continue;
      for (const model::BatchFit& batch : results.fits) outcomes[half].evidence.add(batch);
      outcomes[half].evidence.add(results.totals);
      outcomes[half].holders.push_back(worker);
    }
  }
  return outcomes;
}

}  // namespace verglas::refine
