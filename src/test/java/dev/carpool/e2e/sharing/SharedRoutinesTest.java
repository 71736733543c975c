package dev.carpool.e2e.sharing;

import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.backend.Restore;
import dev.carpool.fixture.ServerMessages;
import java.util.function.IntFunction;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;

/** Routines that reach only inert things are inert, and their plans stay right for each client. */
class SharedRoutinesTest {
  @AutoClose private final Crowd crowd = new Crowd(1);

  @Test
  void aReadThroughRoutinesSharesUntilOneIsReplaced() {
    String inner = "CREATE OR REPLACE FUNCTION next_of(n int) RETURNS int LANGUAGE sql AS '%s'";
    crowd
        .pooler
        .direct()
        .execute(
            inner.formatted("SELECT n + 1"),
            "CREATE FUNCTION name_of(n int) RETURNS text LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT name FROM items WHERE id = next_of(n)); END'");
    IntFunction<byte[]> requests = Crowd.asking("SELECT name_of(#)");
    crowd.warm(requests);
    crowd.askAndCompare(requests);
    crowd
        .pooler
        .direct()
        .execute(inner.formatted("SELECT n + length(current_setting(''lock_timeout''))"));
    assertThat(crowd.shared(() -> crowd.askAndCompare(requests))).isZero();
  }

  @Test
  void aSharedRoutineReadsItsLiteralsUnderItsCallersSettings() {
    crowd
        .pooler
        .direct()
        .execute(
            "CREATE FUNCTION month() RETURNS int LANGUAGE plpgsql AS $$BEGIN RETURN extract(month FROM '01/02/2020'::date); END$$");
    IntFunction<byte[]> requests = Crowd.asking("SELECT month()");
    crowd.warm(requests);
    assertThat(crowd.pooler.client("DateStyle", "ISO, DMY").value("SELECT month()")).isEqualTo("2");
    assertThat(crowd.ask(requests)).extracting(ServerMessages::value).containsOnly("1");
  }

  @Test
  void anAuditTriggerNeedsNoScrub() {
    crowd
        .pooler
        .direct()
        .execute(
            "CREATE TABLE audit (id serial, what text, old json)",
            "CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO audit (what, old) VALUES (TG_OP, row_to_json(OLD)); RETURN NEW; END'",
            "CREATE TRIGGER note AFTER UPDATE ON items FOR EACH ROW EXECUTE FUNCTION note()");
    Runnable work = () -> crowd.ask(Crowd.asking("UPDATE items SET kind = 0 WHERE id = #"));
    work.run();
    assertThat(crowd.pooler.growth(Restore.SCRUBS, work)).isLessThan(2);
  }

  @Test
  void aNewBodyIsNoticedOnABackendThatWasRefusedTheAudit() {
    try (Crowd one = new Crowd(1)) {
      String f =
          "CREATE OR REPLACE FUNCTION f(int) RETURNS text LANGUAGE plpgsql AS $$BEGIN RETURN %s; END$$";
      IntFunction<byte[]> requests = Crowd.asking("SELECT f(#)");
      one.pooler.direct().execute(f.formatted("$1"));
      one.pooler.direct().asSuperuser().execute("REVOKE SELECT ON pg_event_trigger FROM PUBLIC");
      one.client(0).sql("SELECT f(0)", "SELECT f(0)");
      one.pooler.direct().asSuperuser().execute("GRANT SELECT ON pg_event_trigger TO PUBLIC");
      one.client(0).sql("CREATE TABLE x ()");
      one.warm(requests);
      one.ask(requests);
      one.pooler.direct().execute(f.formatted("set_config('app.id', $1::text, false)"));
      assertThat(one.shared(() -> one.ask(requests))).isZero();
      assertThat(one.client(3).value("SHOW app.id")).isEqualTo("3");
    }
  }
}
