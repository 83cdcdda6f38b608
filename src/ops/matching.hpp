// SSD: which prior is to find which object.
#pragma once

#include "ops/detection.hpp"
#include "ops/ranked.hpp"

namespace caffe::ops {

/// The labels of a batch, and which of them a loss heeds.
struct Truth {
  const ObjectRow* rows;
  Index count, classes, background;
  bool with_difficult = true, is_agnostic = false;

  CAFFE_HOST_DEVICE bool is_in(Index row, Index image) const {
    const ObjectRow& object = rows[row];
    return object.image == static_cast<float>(image) &&
           object.label >= static_cast<float>(background + 1) &&
           (is_agnostic || object.label < static_cast<float>(classes)) &&
           (with_difficult || object.difficult == 0);
  }
  CAFFE_HOST_DEVICE Index label(Index row) const {
    return is_agnostic ? background + 1 : static_cast<Index>(rows[row].label);
  }
};

/// A group is the candidates and objects that are matched with each other. That is all those of an
/// image, or those of one class if the candidates are predictions and each class has its own.
struct Matching {
  static constexpr std::int32_t kUnmatched = -1, kIgnored = -2;
  static constexpr float kLeastOverlap = 1e-6F;

  /// A range of rows that holds all of a group's objects. It holds no others if the rows are
  /// sorted.
  struct Rows {
    Index first, count;
  };

  Truth truth;
  Candidates all;
  const Box* priors;
  bool on_predictions;
  float* overlaps;        ///< [group][prior]: the highest IoU with any object
  std::int32_t* matches;  ///< [group][prior]: an object's row, or one of the constants
  Ranked* claims;         ///< [row]: the IoU and number of the best candidate

  CAFFE_HOST_DEVICE Index groups_per_image() const { return on_predictions ? all.slots : 1; }
  CAFFE_HOST_DEVICE Index groups() const { return all.images * groups_per_image(); }

  /// A group's candidates lie `groups_per_image()` apart.
  CAFFE_HOST_DEVICE const Box* candidates(Index group) const {
    return on_predictions ? &all.box(group / all.slots, group % all.slots, 0) : priors;
  }
  CAFFE_HOST_DEVICE bool holds(Index group, Index row) const {
    const Index slots = groups_per_image();
    return slots == 1 ? truth.is_in(row, group)
                      : truth.is_in(row, group / slots) && truth.label(row) == group % slots;
  }
  CAFFE_HOST_DEVICE static Ranked claim(float iou, Index number) {
    return iou > kLeastOverlap ? ranked(iou, number) : 0;
  }

  template <class Team>
  CAFFE_HOST_DEVICE Rows rows_of(Index group, Team& team) const {
    const Index count = truth.count;
    const auto nearest_end = [&](bool from_last) {
      return team.best(count, [&](Index row) {
        return holds(group, row) ? ranked(0, from_last ? count - row : row) : 0;
      });
    };
    const Ranked first = nearest_end(false);
    if (first == 0) return {0, 0};
    return {number_of(first), count - number_of(nearest_end(true)) + 1 - number_of(first)};
  }
};

/// Fills `overlaps` and `claims`.
struct MeasureOverlaps : Teamwork {
  Matching matching;

  CAFFE_HOST_DEVICE Index size() const { return matching.groups(); }

  template <class Team>
  CAFFE_HOST_DEVICE void operator()(Index group, Team& team) const {
    const Matching& m = matching;
    const Box* candidates = m.candidates(group);
    float* overlaps = m.overlaps + group * m.all.priors;
    team.each(m.all.priors, [&](Index prior) { overlaps[prior] = 0; });
    const Matching::Rows rows = m.rows_of(group, team);
    for (Index row = rows.first; row < rows.first + rows.count; ++row) {
      if (!m.holds(group, row)) continue;
      const Box object = m.truth.rows[row].box;
      const Ranked best = team.best(m.all.priors, [&](Index prior) {
        const float iou = candidates[prior * m.groups_per_image()].iou(object);
        overlaps[prior] = max(overlaps[prior], iou);
        return Matching::claim(iou, prior);
      });
      team.each(1, [&](Index /*only*/) { m.claims[row] = best; });
    }
  }
};

/// Fills `matches`. First each object takes a candidate, the closest pair first. Then each free
/// candidate takes its closest object, if their IoU is at least `threshold`.
struct MatchObjects : Teamwork {
  Matching matching;
  float threshold;
  bool ignores_cross_boundary = false;
  /// A difficult object takes no candidate, but makes each that it would have taken ignored.
  bool ignores_difficult = false;

  CAFFE_HOST_DEVICE Index size() const { return matching.groups(); }

  template <class Team>
  CAFFE_HOST_DEVICE void operator()(Index group, Team& team) const {
    const Group own{matching, group, matching.rows_of(group, team), matching.candidates(group),
                    matching.matches + group * matching.all.priors};
    const float* overlaps = matching.overlaps + group * matching.all.priors;
    team.each(matching.all.priors, [&](Index prior) {
      own.matches[prior] = ignores_cross_boundary && !own.candidate(prior).is_inside()
                               ? Matching::kIgnored
                               : Matching::kUnmatched;
    });
    match_bipartite(own, team);
    team.each(matching.all.priors, [&](Index prior) {
      if ((overlaps[prior] < threshold && !ignores_difficult) ||
          own.matches[prior] != Matching::kUnmatched)
        return;
      if (ignores_difficult && own.closest(prior, true) != 0) {
        own.matches[prior] = Matching::kIgnored;
      } else if (const Ranked closest =
                     overlaps[prior] >= threshold ? own.closest(prior, false) : 0) {
        own.matches[prior] = number_of(closest);
      }
    });
  }

  struct Group {
    const Matching& m;
    Index number;
    Matching::Rows rows;
    const Box* candidates;
    std::int32_t* matches;

    CAFFE_HOST_DEVICE const Box& candidate(Index prior) const {
      return candidates[prior * m.groups_per_image()];
    }
    CAFFE_HOST_DEVICE float iou(Index prior, Index row) const {
      return candidate(prior).iou(m.truth.rows[row].box);
    }
    CAFFE_HOST_DEVICE Ranked closest(Index prior, bool only_difficult) const {
      Ranked best = 0;
      for (Index row = rows.first; row < rows.first + rows.count; ++row) {
        if (m.holds(number, row) && (!only_difficult || m.truth.rows[row].difficult != 0))
          best = max(best, Matching::claim(iou(prior, row), row));
      }
      return best;
    }
  };

  /// Claims only ever get worse, so one whose candidate has gone is renewed when its turn comes.
  template <class Team>
  CAFFE_HOST_DEVICE void match_bipartite(const Group& own, Team& team) const {
    const Matching& m = matching;
    const auto claim_of = [&](Index i) -> Ranked {
      const Index row = own.rows.first + i;
      const bool takes_part = !ignores_difficult || m.truth.rows[row].difficult == 0;
      return takes_part && m.holds(own.number, row) ? m.claims[row] : 0;
    };
    while (const Ranked best = team.best(own.rows.count, claim_of)) {
      const int row = number_of(team.best(own.rows.count, [&](Index i) {
        return claim_of(i) == best ? ranked(0, own.rows.first + i) : 0;
      }));
      const auto claim_on = [&](Index prior) -> Ranked {
        const float iou = own.matches[prior] == Matching::kUnmatched ? own.iou(prior, row) : 0;
        if (ignores_difficult && iou > 0 && own.closest(prior, true) > ranked(iou, row)) return 0;
        return Matching::claim(iou, prior);
      };
      const bool stands = claim_on(number_of(best)) != 0;
      const Ranked next = stands ? 0 : team.best(m.all.priors, claim_on);
      team.each(1, [&](Index /*only*/) {
        if (stands) own.matches[number_of(best)] = row;
        m.claims[row] = next;
      });
    }
  }
};

}  // namespace caffe::ops
