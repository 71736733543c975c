package dev.carpool.admin.monitor;

import dev.carpool.admin.snapshot.ClientStatus;
import dev.carpool.admin.snapshot.StateCounts;
import dev.carpool.stats.Stats;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/**
 * Chooses, by activity, the accounts that have metric series of their own. Each count goes to the
 * series that its account has at the time and stays there, so no counter ever falls. Admin event
 * loop only.
 */
public final class SeriesChoice {
  /** Activity is a mean over about this many seconds, and a place is kept for as many. */
  private static final int SECONDS = 60;

  /** What a request counts for, in seconds on a connection, however fast it is. */
  private static final double REQUEST = 1e-4;

  /** To take a place, an account needs twice its holder's activity and this much more. */
  private static final double MARGIN = 0.01;

  private static final class Place {
    /** All that was counted while it had series. */
    @Nullable Stats own;

    boolean chosen;
    long keptUntil;

    /** The connections that it has lately used or waited for; -1 once its pools have gone. */
    double activity;
  }

  private static final Comparator<Place> BY_ACTIVITY =
      Comparator.comparingDouble(place -> place.activity);

  private final Map<Account, Place> places = new HashMap<>();
  private @Nullable Stats other;
  private int chosen;
  private long second;

  /** An account's counts, if it has series now. The caller does not change them. */
  public @Nullable Stats of(Account account) {
    Place place = places.get(account);
    return (place != null && place.chosen) ? place.own : null;
  }

  /** All that was counted for accounts while they had none, if any ever lacked them. */
  public Optional<Stats> other() {
    return Optional.ofNullable(other);
  }

  void open(Account account, int limit) {
    Place place = new Place();
    places.put(account, place);
    choose(place, chosen < limit);
  }

  void forget(Account account) {
    Place place = places.remove(account);
    chosen -= (place != null && place.chosen) ? 1 : 0;
  }

  void count(Account account, Stats delta) {
    Stats own = of(account);
    Objects.requireNonNull(own != null ? own : other).add(delta);
  }

  /** Moves the places, once the accounts have ended their second. */
  void review(int limit) {
    second++;
    List<Place> in = new ArrayList<>();
    List<Place> out = new ArrayList<>();
    places.forEach(
        (account, place) -> {
          double before = Math.max(0, place.activity);
          place.activity =
              account.pools() == 0 ? -1 : before + (activity(account) - before) / SECONDS;
          (place.chosen ? in : out).add(place);
        });
    in.sort(BY_ACTIVITY);
    out.sort(BY_ACTIVITY.reversed());
    int weakest = 0;
    while (chosen > limit) {
      choose(in.get(weakest++), false);
    }
    for (Place newcomer : out) {
      while (weakest < in.size() && in.get(weakest).keptUntil > second) {
        weakest++;
      }
      if (newcomer.activity < 0) {
        return;
      }
      if (chosen == limit) {
        if (weakest == in.size() || newcomer.activity <= 2 * in.get(weakest).activity + MARGIN) {
          return;
        }
        choose(in.get(weakest++), false);
      }
      choose(newcomer, true);
      newcomer.keptUntil = second + SECONDS;
    }
  }

  private static double activity(Account account) {
    Interval last = account.lastSecond();
    StateCounts now = account.counts();
    double used = Math.max(now.busy(), last.stats().holdTime.sum() / 1e9 / last.seconds());
    return used + now.of(ClientStatus.WAITING) + REQUEST * last.perSecond(Stats.REQUESTS_COMPLETED);
  }

  private void choose(Place place, boolean wanted) {
    chosen += Boolean.compare(wanted, place.chosen);
    place.chosen = wanted;
    if (wanted && place.own == null) {
      place.own = Stats.coarse();
    } else if (!wanted && other == null) {
      other = Stats.coarse();
    }
  }
}
