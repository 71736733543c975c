package dev.carpool.session;

import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.memory.MemoryBudget;
import dev.carpool.memory.MemoryLimits;
import java.util.HashMap;
import java.util.Map;
import java.util.Set;
import org.junit.jupiter.api.Test;

/** A session keeps the role defaults that it began with, as a backend does after ALTER ROLE. */
class SessionTest {
  private final Session.Vocabulary vocabulary =
      new Session.Vocabulary(new MemoryBudget(MemoryLimits.ofThisProcess(1)));

  private static SessionDefaults defaults(Map<String, String> roleDefaults) {
    var values = new HashMap<>(Map.of("work_mem", "4MB", "log_statement", "none"));
    values.putAll(roleDefaults);
    return new SessionDefaults(
        values, roleDefaults.keySet(), Set.of("log_statement"), Parameters.NONE);
  }

  private Session session(Map<String, String> roleDefaults) {
    return new Session(vocabulary, defaults(roleDefaults), Parameters.NONE, Parameters.NONE);
  }

  @Test
  void aNewDefaultDoesNotReachIt() {
    Session session = session(Map.of());
    session.rebase(defaults(Map.of("work_mem", "8MB", "app.tenant", "7")));
    assertThat(session.settings().asMap()).isEqualTo(Map.of("work_mem", "4MB", "app.tenant", ""));
    assertThat(session.startup()).isSameAs(session.settings());
  }

  @Test
  void aRemovedDefaultStaysWithIt() {
    Session session = session(Map.of("work_mem", "8MB"));
    session.rebase(defaults(Map.of()));
    assertThat(session.settings().asMap()).isEqualTo(Map.of("work_mem", "8MB"));
  }

  @Test
  void itsOwnValueStaysAndResetReturnsToTheOldDefault() {
    Session session = session(Map.of());
    session.carry(Map.of("work_mem", "1MB"));
    session.rebase(defaults(Map.of("work_mem", "8MB")));
    assertThat(session.settings().get("work_mem")).isEqualTo("1MB");
    assertThat(session.startup().get("work_mem")).isEqualTo("4MB");
  }

  @Test
  void aDefaultThatComesAndGoesLeavesNothingToRestore() {
    Session session = session(Map.of());
    session.rebase(defaults(Map.of("work_mem", "8MB")));
    session.rebase(defaults(Map.of()));
    assertThat(session.settings()).isSameAs(Parameters.NONE);
  }

  @Test
  void aDefaultThatItsRoleCouldNotRestoreIsTakenOn() {
    Session session = session(Map.of());
    session.rebase(defaults(Map.of("log_statement", "all")));
    assertThat(session.settings()).isSameAs(Parameters.NONE);
  }
}
