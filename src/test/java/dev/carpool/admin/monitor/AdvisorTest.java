package dev.carpool.admin.monitor;

import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.config.ConfigLoader;
import java.util.List;
import org.junit.jupiter.api.Test;

class AdvisorTest {
  private static int needed(String yaml, int poolers, int cpus) {
    Account account = new Account(ConfigLoader.parse(yaml).pool("app", "ann"));
    return Advisor.advise(List.of(), List.of(account), poolers, cpus).get(0).advised();
  }

  @Test
  void theDefaultPoolSizeNeedsFifteenConnectionsForEachVcpu() {
    assertThat(needed("max_pool_size: 50", 4, 16)).isEqualTo(240);
    assertThat(needed("max_pool_size: 50", 1, 2)).isEqualTo(55);
    assertThat(needed("max_pool_size: 5", 4, 16)).isEqualTo(31);
  }

  @Test
  void anExplicitCapIsAllThatIsNeeded() {
    assertThat(needed("max_server_connections: 80", 4, 16)).isEqualTo(83);
  }
}
