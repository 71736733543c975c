package dev.carpool.admin.http;

import dev.carpool.admin.monitor.Account;
import dev.carpool.admin.monitor.Advice.Verdict;
import dev.carpool.admin.monitor.Incident;
import dev.carpool.admin.snapshot.ClientSnapshot;
import dev.carpool.admin.snapshot.PoolKey;
import io.vertx.core.json.JsonArray;
import io.vertx.core.json.JsonObject;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Orders pools and clients so that those in an incident come first, and names them in it. */
final class Trouble {
  private static final int HOLDERS_NAMED = 4;
  private static final int WAITERS_NAMED = 2;

  private final List<Incident> incidents;
  private final Map<PoolKey, Verdict> verdicts = new HashMap<>();

  /** For each pool, the place of the first incident that involves it. */
  private final Map<PoolKey, Integer> ranks = new HashMap<>();

  Trouble(List<Incident> incidents) {
    this.incidents = incidents;
    for (int i = 0; i < incidents.size(); i++) {
      Incident incident = incidents.get(i);
      incident.victims().forEach(pool -> verdicts.put(pool.key(), incident.advice().verdict()));
      for (Account pool : incident.involved()) {
        ranks.putIfAbsent(pool.key(), i);
      }
    }
  }

  @Nullable Verdict verdict(Account pool) {
    return verdicts.get(pool.key());
  }

  /**
   * Sorts by incident, then by number of clients, which unlike a rate leaves rows where they are.
   */
  List<Account> pools(List<Account> pools) {
    return pools.stream()
        .sorted(
            Comparator.<Account>comparingInt(pool -> rank(pool.key()))
                .thenComparingInt(pool -> -pool.counts().clients()))
        .toList();
  }

  /** The holders or the waiters. After an incident's come those of pools with a queue. */
  List<ClientSnapshot> clients(List<ClientSnapshot> contenders, boolean holders) {
    Set<PoolKey> queueing =
        contenders.stream()
            .filter(client -> !client.holds())
            .map(ClientSnapshot::pool)
            .collect(Collectors.toSet());
    return contenders.stream()
        .filter(client -> client.holds() == holders)
        .sorted(
            Comparator.<ClientSnapshot>comparingInt(client -> rank(client.pool()))
                .thenComparing(client -> !queueing.contains(client.pool()))
                .thenComparing(ClientSnapshot.LONGEST_FIRST))
        .toList();
  }

  JsonObject incidents(Query query, int size, List<ClientSnapshot> contenders) {
    return query
        .page("incidents", size, incidents, incident -> card(incident, contenders))
        .put("worst", incidents.isEmpty() ? null : incidents.get(0).advice().verdict().label());
  }

  private int rank(PoolKey pool) {
    return ranks.getOrDefault(pool, incidents.size());
  }

  private static JsonObject card(Incident incident, List<ClientSnapshot> contenders) {
    List<ClientSnapshot> holders = of(incident.involved(), contenders, true);
    List<ClientSnapshot> waiters = of(incident.victims(), contenders, false);
    List<JsonObject> named =
        Stream.concat(holders.stream().limit(HOLDERS_NAMED), waiters.stream().limit(WAITERS_NAMED))
            .map(Rows::client)
            .toList();
    return Rows.advice(incident.advice())
        .put("headline", incident.headline())
        .put("detail", incident.detail())
        .put("clients", new JsonArray(named))
        .put("unlisted", holders.size() + waiters.size() - named.size())
        .put(
            "filter",
            incident.involved().size() == 1 ? incident.involved().get(0).key().toString() : "");
  }

  private static List<ClientSnapshot> of(
      List<Account> pools, List<ClientSnapshot> contenders, boolean holders) {
    Set<PoolKey> keys = pools.stream().map(Account::key).collect(Collectors.toSet());
    return contenders.stream()
        .filter(client -> client.holds() == holders && keys.contains(client.pool()))
        .sorted(ClientSnapshot.LONGEST_FIRST)
        .toList();
  }
}
