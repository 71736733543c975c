package dev.carpool.e2e.relay;

import static dev.carpool.fixture.ClientMessages.call;
import static dev.carpool.fixture.ClientMessages.describeStatement;
import static dev.carpool.fixture.ClientMessages.join;
import static dev.carpool.fixture.ClientMessages.message;
import static dev.carpool.fixture.ClientMessages.packet;
import static dev.carpool.fixture.ClientMessages.parse;
import static dev.carpool.fixture.ClientMessages.run;
import static dev.carpool.fixture.ClientMessages.sync;
import static dev.carpool.fixture.Oracle.sameAsDirect;
import static dev.carpool.fixture.Wire.PROTOCOL_3_0;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.ServerMessages;
import dev.carpool.fixture.Tap;
import dev.carpool.fixture.Wire;
import java.util.List;
import org.junit.jupiter.api.Test;

/** Startup negotiation, and messages of any size, split and encoding. */
class FramingTest {
  private static final int GSSENC_REQUEST = 80877104;
  private static final int SSL_REQUEST = 80877103;

  @Test
  void messagesWorkSplitAtEveryByteInBothDirections() {
    try (Tap tap = new Tap();
        EmbeddedCarpool pooler = EmbeddedCarpool.start(tap)) {
      tap.dribble();
      Wire a = pooler.socket(pooler.front()).dribble().login("application_name", "slow");
      a.sql("SET work_mem = '9MB'");
      a.batch(parse("s", "SELECT $1 || current_setting('work_mem')"));
      assertThat(a.batch(call("s", "has ")).value()).isEqualTo("has 9MB");
      a.fails("22012", "SELECT 1/0");
      assertThat(a.value("SHOW application_name")).isEqualTo("slow");
    }
  }

  @Test
  void aBadLengthOrTypeClosesOnlyItsOwnConnection() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      Wire other = pooler.client();
      for (int length : List.of(-1, -2, 0, 3, Integer.MAX_VALUE)) {
        Wire a = pooler.client();
        a.sql("BEGIN");
        assertThat(a.send(join('Q', length)).drain().errors()).isSubsetOf("08P01");
        assertThat(pooler.socket(pooler.front()).send(join(length, 0)).drain().errors())
            .isSubsetOf("08P01");
        assertThat(other.value("SELECT 1")).isEqualTo("1");
      }
      pooler.client().send(message('?')).drain().expect("08P01");
      assertThat(other.value("SELECT 2")).isEqualTo("2");
    }
  }

  @Test
  void aMalformedBodyHarmsNoOtherClient() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      Wire other = pooler.client();
      for (char type : "QPBDECF".toCharArray()) {
        try (Wire a = pooler.client()) {
          a.send(message(type, 'x'), sync()).until("Z").expect("08P01");
        }
        assertThat(other.value("SELECT 1")).isEqualTo("1");
      }
    }
  }

  @Test
  void aLongStartupPacketIsHonoured() {
    sameAsDirect(
        s -> {
          String value = "x".repeat(9000);
          assertThat(s.client("app.long", value).value("SHOW app.long")).isEqualTo(value);
        });
  }

  @Test
  void unknownVersionsAndOptionsAreNegotiatedOnceEvenWhenThePoolIsFull() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      Wire holder = pooler.holder();
      Wire a = pooler.socket(pooler.front());
      ServerMessages reply = a.startup(PROTOCOL_3_0 + 99, "_pq_.novelty", "on").expect();
      assertThat(reply.all('v'))
          .singleElement()
          .satisfies(
              answer -> {
                assertThat(answer.number() & 0xffff).isLessThanOrEqualTo(2);
                assertThat(answer.strings(8)).containsExactly("_pq_.novelty", "");
              });
      holder.sql("COMMIT");
      assertThat(a.sql("SELECT 1").types()).isEqualTo("TDCZ");
      pooler.socket(pooler.front()).startup(4 << 16).expect("0A000");
    }
  }

  @Test
  void encryptionRequestsAreDeclinedAndStartupGoesOn() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start()) {
      Wire a = pooler.socket(pooler.front());
      assertThat((char) a.send(packet(GSSENC_REQUEST)).readByte()).isEqualTo('N');
      assertThat((char) a.send(packet(SSL_REQUEST)).readByte()).isEqualTo('N');
      assertThat(a.login().value("SELECT 1")).isEqualTo("1");
    }
  }

  @Test
  void messagesOfTensOfMegabytesPassBothWays() {
    String big = "0123456789".repeat(2_500_000);
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      Wire a = pooler.client();
      assertThat(a.value("SELECT '" + big + "'").equals(big)).isTrue();
      assertThat(a.batch(run("SELECT $1::text", big)).value().equals(big)).isTrue();
      assertThat(a.batch(run("SELECT length('" + big + "')")).value()).isEqualTo("25000000");
      a.batch(parse("s", "SELECT length('" + big + "')"));
      assertThat(a.batch(call("s")).value()).isEqualTo("25000000");
      a.close();
      assertThat(pooler.client().value("SELECT 1")).isEqualTo("1");
    }
  }

  @Test
  void stateAtTheEndOfAHugeQueryReachesNobodyElse() {
    sameAsDirect(
        s -> {
          s.widen();
          Wire a = s.client();
          a.sql("SELECT length('" + "x".repeat(5_000_000) + "'); SET app.tenant = 'a'");
          String tenant = "SELECT coalesce(current_setting('app.tenant', true), '')";
          assertThat(s.everywhere(a, tenant)).isEqualTo("a");
        });
  }

  @Test
  void bytesThatAreNotUtf8SurviveInSqlNamesSettingsAndErrors() {
    sameAsDirect(
        s -> {
          Wire a = s.client("client_encoding", "LATIN1");
          a.sql("SET app.word = 'café'");
          a.batch(parse("é", "SELECT 'ü' AS \"ß\""), parse("è", "SELECT 'ÿ'"));
          s.swap();
          assertThat(a.batch(describeStatement("é"), call("é"), call("è")).column())
              .containsExactly("ü", "ÿ");
          assertThat(a.value("SHOW app.word")).isEqualTo("café");
          assertThat(a.fails("42P01", "TABLE \"å\"").errorText()).contains("å");
          a.sql("SET client_encoding = 'UTF8'");
          s.swap();
          assertThat(a.value("SELECT length(current_setting('app.word'))")).isEqualTo("4");
          s.client().fails("22021", "SELECT 'ÿ'");
        });
  }

  @Test
  void aMultibyteCharacterThatEndsInABackslashDoesNotHideASet() {
    sameAsDirect(
        s -> {
          s.widen();
          Wire a = s.client("client_encoding", "SJIS");
          a.sql("SELECT E'" + (char) 0x95 + "\\'; SET work_mem = '9MB'; --'");
          assertThat(s.everywhere(a, "SHOW work_mem")).isEqualTo("9MB");
        });
  }
}
