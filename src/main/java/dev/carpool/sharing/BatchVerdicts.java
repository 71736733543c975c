package dev.carpool.sharing;

import dev.carpool.backend.ServerConnection;
import dev.carpool.backend.ServerSessionState;
import dev.carpool.catalog.Catalog;
import dev.carpool.catalog.PathVerdicts;
import dev.carpool.catalog.Reach;
import dev.carpool.session.Parameters;
import dev.carpool.session.Session;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Effects;
import io.vertx.core.Future;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Finds out whether the reads of one batch were still plain when they ran. Belongs to the batch's
 * event loop.
 */
final class BatchVerdicts {
  /** A read that has been sent. */
  interface Read {
    Analysis analysis();

    Session session();

    /** Its client's, when it was sent. */
    Parameters settings();

    /** Whether the server got as far as this one. */
    boolean hasRun();

    /** The {@link dev.carpool.catalog.Ties} that it must not have where it runs. */
    int forbiddenTies();
  }

  /** One or more reads in a row, with one text and equal settings. */
  private static final class Claim {
    final Read first;
    final Analysis text;
    final Parameters settings;

    /** For a text that is a plain read only under some search paths. */
    PathVerdicts.@Nullable Check check;

    int forbiddenTies;

    Claim(Read first) {
      this.first = first;
      text = first.analysis();
      settings = first.settings();
    }
  }

  private final Catalog catalog;
  private final ServerConnection server;
  private final TenantSettings tenants;
  private final List<Claim> claims = new ArrayList<>();

  /** How many claims were made under earlier search paths. */
  private int passed;

  BatchVerdicts(Catalog catalog, ServerConnection server, TenantSettings tenants) {
    this.catalog = catalog;
    this.server = server;
    this.tenants = tenants;
  }

  void add(Read read) {
    Claim last = claims.isEmpty() ? null : claims.get(claims.size() - 1);
    if ((last == null || last.text != read.analysis() || last.settings != read.settings())
        && !read.analysis().names().isEmpty()) {
      last = new Claim(read);
      claims.add(last);
    }
    if (last != null && last.text == read.analysis()) {
      last.forbiddenTies |= read.forbiddenTies();
    }
  }

  boolean isEmpty() {
    return claims.isEmpty();
  }

  /** Sends the checks that must run under the search path of the latest reads. */
  void leavePath() {
    Map<Analysis, PathVerdicts.Check> sent = new HashMap<>(0);
    for (; passed < claims.size(); passed++) {
      Claim claim = claims.get(passed);
      if (!catalog.isPlainRead(claim.text)) {
        claim.check =
            sent.computeIfAbsent(
                claim.text, text -> catalog.paths.check(text, claim.settings, server));
      }
    }
  }

  /** Whether the reads of the ended batch are known to have been plain, without asking. */
  boolean hold() {
    claims.removeIf(claim -> !claim.first.hasRun());
    if (!claims.isEmpty() && server.ddl.lacksAudit()) {
      server.ddl.distrust();
      return false;
    }
    if (!claims.isEmpty() && !server.ddl.isCurrent()) {
      return false;
    }
    long since = catalog.factsSince(server);
    for (int i = 0; i < claims.size(); i++) {
      Claim claim = claims.get(i);
      Reach reach = claim.check != null ? claim.check.reach() : catalog.reach(claim.text, since);
      if (reach == null || !accepts(claim, reach)) {
        return false;
      }
    }
    return true;
  }

  /** Asks the catalog whether they were plain. */
  Future<Boolean> resolve() {
    List<Claim> anywhere = claims.stream().filter(claim -> claim.check == null).toList();
    Future<Boolean> all =
        (server.ddl.isCurrent() ? Future.<Void>succeededFuture() : catalog.checkForDdl(server))
            .compose(
                checked ->
                    catalog.resolve(anywhere.stream().map(claim -> claim.text).toList(), server))
            .map(
                reaches ->
                    IntStream.range(0, reaches.size())
                        .allMatch(i -> accepts(anywhere.get(i), reaches.get(i))));
    for (Claim claim : claims) {
      PathVerdicts.Check check = claim.check;
      if (check != null) {
        // One that was skipped can ask again only under the connection's own path.
        all =
            all.compose(
                plain ->
                    plain && (check.hasRun() || tenants.endsWithPathOf(claim.settings))
                        ? check.resolve().map(reach -> accepts(claim, reach))
                        : Future.succeededFuture(false));
      }
    }
    return all;
  }

  /** Whether a claim was a plain read by this reach. Records the plans that it has left. */
  private boolean accepts(Claim claim, Reach reach) {
    Session session = claim.first.session();
    server.state.notePlans(ServerSessionState.SHARED_READS, session, reach.effects());
    return Effects.isPlainRead(reach.effects())
        && (reach.ties() & claim.forbiddenTies) == 0
        && reach.readsOnlyDefined(claim.settings, session.defaults());
  }
}
