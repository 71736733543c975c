package dev.carpool.backend;

import io.vertx.core.Future;
import java.util.List;
import java.util.Set;
import java.util.function.Supplier;
import java.util.stream.Collectors;

/**
 * Asks one backend whether unread code has run LOAD. A backend also loads libraries by itself, so
 * only those count that nothing else can have brought. Runs on the connection's event loop.
 */
public final class LoadedLibraries {
  /** Whether any role may run pg_get_loaded_modules; NULL before PostgreSQL 18. */
  public static final String CAN_LIST =
      "pg_catalog.has_function_privilege('public', 6353::pg_catalog.oid, 'EXECUTE')";

  /**
   * One setting of each common library that has no routines. Other settings prove nothing, since
   * they need not be named after their library, as pgvector's hnsw.ef_search is not.
   */
  private static final List<String> SIGNS =
      List.of(
          "auto_explain.log_min_duration",
          "pg_hint_plan.enable_hint",
          "plan_filter.statement_cost_limit",
          "safeupdate.enabled");

  // All of these run behind the shield. The slow list leaves out what a mere SET has made.
  private static final String DEFINED =
      """
      SELECT FROM unnest($1::text[]) sign WHERE CASE WHEN current_setting(sign, true) IS NOT NULL
        THEN sign IN (SELECT name FROM pg_show_all_settings()) END""";

  private static final String FILES =
      "SELECT regexp_replace(file_name, '[.][a-z]+$', '') FROM pg_get_loaded_modules()";

  /** An extension may have been dropped since, and two of PostgreSQL's are not named as here. */
  private static final String UNEXPLAINED =
      """
      SELECT FROM unnest(string_to_array($1, '/')) file
      WHERE file <> ALL ('{llvmjit,libpqwalreceiver,pgoutput,test_decoding,wal2json,_int,pgxml}')
        AND file NOT IN (SELECT regexp_replace(probin, '^.*/|[.](so|dll|dylib)$', '', 'g') FROM pg_proc WHERE probin <> '')
        AND NOT EXISTS (SELECT FROM pg_get_replication_slots() WHERE plugin = file)
        AND NOT EXISTS (SELECT FROM pg_available_extensions()
          WHERE starts_with(translate(file, '-', '_') || '_', translate(name, '-', '_') || '_'))""";

  private LoadedLibraries() {}

  /**
   * Adds a question to a query that has the shield. Once that is answered, the result records what
   * a new backend starts with.
   *
   * @param settings rows that begin with the name of each setting
   */
  public static Runnable noteStart(
      ServerConnection server, InternalQuery query, List<String[]> settings, boolean canList) {
    BackendTraits traits = server.state.traits;
    traits.listsLibraries = canList;
    settings.stream().map(row -> row[0]).filter(SIGNS::contains).forEach(traits.libraries::add);
    List<String[]> files = canList ? query.query(FILES) : List.of();
    return () -> files.forEach(row -> traits.libraries.add(row[0]));
  }

  /**
   * Adds the questions to a query that has the shield. Once that is answered, the result tells
   * whether there was a LOAD. The first sight of a library costs another round trip.
   */
  public static Supplier<Future<Boolean>> ask(ServerConnection server, InternalQuery query) {
    Set<String> known = server.state.traits.libraries;
    List<String[]> defined =
        query.query(
            DEFINED,
            SIGNS.stream()
                .filter(sign -> !known.contains(sign))
                .collect(Collectors.joining(",", "{", "}")));
    List<String[]> files = server.state.traits.listsLibraries ? query.query(FILES) : List.of();
    return () -> {
      List<String> added = files.stream().map(row -> row[0]).filter(known::add).toList();
      if (!defined.isEmpty() || added.isEmpty() || !server.access().has("pg_proc")) {
        return Future.succeededFuture(!defined.isEmpty());
      }
      InternalQuery second = new InternalQuery(server).shieldLookup();
      List<String[]> unexplained = second.query(UNEXPLAINED, String.join("/", added));
      return second.send().otherwiseEmpty().map(done -> !unexplained.isEmpty());
    };
  }
}
