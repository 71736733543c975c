package dev.carpool.admin.snapshot;

import static org.assertj.core.api.Assertions.assertThat;

import java.net.InetSocketAddress;
import java.time.Instant;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class SocketInfoTest {
  @ParameterizedTest
  @CsvSource({"127.0.0.1, 127.0.0.1:5432", "::1, [::1]:5432"})
  void aPeersPortCanBeToldFromItsAddress(String address, String printed) {
    var socket = new SocketInfo(1, new InetSocketAddress(address, 5432), null, "", Instant.EPOCH);
    assertThat(socket.peer()).isEqualTo(printed);
  }
}
