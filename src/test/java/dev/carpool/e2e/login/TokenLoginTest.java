package dev.carpool.e2e.login;

import static dev.carpool.e2e.login.Logins.admitted;
import static dev.carpool.e2e.login.Logins.file;
import static dev.carpool.e2e.login.Logins.getsIn;
import static dev.carpool.e2e.login.Logins.psqlAdmitted;
import static dev.carpool.e2e.login.Logins.refused;
import static dev.carpool.fixture.Eventually.eventually;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import com.nimbusds.jose.JWSAlgorithm;
import com.nimbusds.jose.JWSHeader;
import com.nimbusds.jose.JWSSigner;
import com.nimbusds.jose.crypto.MACSigner;
import com.nimbusds.jose.crypto.RSASSASigner;
import com.nimbusds.jose.jwk.JWKSet;
import com.nimbusds.jose.jwk.RSAKey;
import com.nimbusds.jose.jwk.gen.RSAKeyGenerator;
import com.nimbusds.jwt.JWTClaimsSet;
import com.nimbusds.jwt.PlainJWT;
import com.nimbusds.jwt.SignedJWT;
import com.sun.net.httpserver.HttpServer;
import dev.carpool.fixture.Database;
import dev.carpool.fixture.Postgres;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Instant;
import java.util.Date;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicReference;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Signed tokens sent as passwords. */
class TokenLoginTest {
  @TempDir static Path directory;
  private static Database direct;
  private static RSAKey first;
  private static RSAKey second;
  private static String settings;

  @BeforeAll
  static void start() throws Exception {
    direct = Postgres.shared().createDatabase();
    first = new RSAKeyGenerator(2048).keyID("first").generate();
    second = new RSAKeyGenerator(2048).keyID("second").generate();
    settings =
        String.join(
            "\n",
            new Authority(directory, "ours").issue("carpool").yaml(),
            "auth_type: token",
            "token_issuer: issuer",
            "token_audience: carpool",
            "backend_password_file: " + file(directory, Postgres.PASSWORD));
  }

  @AfterAll
  static void stop() {
    direct.close();
  }

  @Test
  void onlyACurrentTokenForThisServiceAndRoleGetsIn() throws Exception {
    try (var front = new Front(direct, settings, "token_jwks: " + keyFile(first))) {
      Database good = with(front, sign(first, claims()));
      admitted(good);
      psqlAdmitted(good, "sslmode=require");
      assertThat(refused("28000", good, "sslmode", "disable")).contains("TLS");
      assertThat(front.refusals("tls_required")).isOne();
      for (String token :
          List.of(
              sign(first, claims().issuer("another")),
              sign(first, claims().audience("another")),
              sign(first, claims().subject("another")),
              sign(first, claims().expirationTime(in(-60))),
              sign(first, claims().expirationTime(null)),
              sign(first, claims().notBeforeTime(in(60))),
              sign(second, claims()),
              sign(JWSAlgorithm.RS256, "first", new RSASSASigner(second), claims()),
              sign(
                  JWSAlgorithm.HS256,
                  "first",
                  new MACSigner(first.toPublicKey().getEncoded()),
                  claims()),
              new PlainJWT(claims().build()).serialize(),
              Postgres.PASSWORD)) {
        refused("28P01", with(front, token));
      }
    }
  }

  @Test
  void theRoleClaimMayBeAList() throws Exception {
    try (var front =
        new Front(direct, settings, "token_jwks: " + keyFile(first), "token_role_claim: roles")) {
      admitted(with(front, sign(first, claims().claim("roles", List.of("a", direct.user())))));
      refused("28P01", with(front, sign(first, claims().claim("roles", List.of("a")))));
      refused("28P01", with(front, sign(first, claims())));
      assertThat(front.refusals("token")).isEqualTo(2);
    }
  }

  @Test
  void keysRotateInAFile() throws Exception {
    Path keys = keyFile(first);
    try (var front = new Front(direct, settings, "token_jwks: " + keys)) {
      Files.writeString(keys, new JWKSet(second).toString());
      front.reload();
      admitted(with(front, sign(second, claims())));
      refused("28P01", with(front, sign(first, claims())));
    }
  }

  @Test
  void keysRotateAtAUrlThatStrangersCannotFlood() throws Exception {
    var published = new AtomicReference<>(first);
    var fetches = new AtomicInteger();
    var issuer = HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0), 0);
    issuer.createContext(
        "/keys",
        exchange -> {
          fetches.incrementAndGet();
          byte[] body = new JWKSet(published.get()).toString().getBytes(UTF_8);
          exchange.sendResponseHeaders(200, body.length);
          exchange.getResponseBody().write(body);
          exchange.close();
        });
    issuer.start();
    String url = "token_jwks: http://127.0.0.1:" + issuer.getAddress().getPort() + "/keys";
    try (var front = new Front(direct, settings, url)) {
      long start = System.nanoTime();
      admitted(with(front, sign(first, claims())));
      Database rotated = with(front, sign(second, claims()));
      for (int i = 0; i < 10; i++) {
        refused("28P01", rotated);
      }
      assertThat(fetches.get()).isLessThanOrEqualTo(2 + (int) ((System.nanoTime() - start) / 1e9));
      published.set(second);
      eventually().until(() -> getsIn(rotated));
      refused("28P01", with(front, sign(first, claims())));
      issuer.stop(0);
      admitted(rotated);
    } finally {
      issuer.stop(0);
    }
  }

  private static Path keyFile(RSAKey key) throws Exception {
    return file(directory, new JWKSet(key).toString());
  }

  private static Database with(Front front, String token) {
    return front.db().as(direct.user(), token);
  }

  private static JWTClaimsSet.Builder claims() {
    return new JWTClaimsSet.Builder()
        .issuer("issuer")
        .audience("carpool")
        .subject(direct.user())
        .expirationTime(in(600));
  }

  private static Date in(int seconds) {
    return Date.from(Instant.now().plusSeconds(seconds));
  }

  private static String sign(RSAKey key, JWTClaimsSet.Builder claims) throws Exception {
    return sign(JWSAlgorithm.RS256, key.getKeyID(), new RSASSASigner(key), claims);
  }

  private static String sign(
      JWSAlgorithm algorithm, String keyId, JWSSigner signer, JWTClaimsSet.Builder claims)
      throws Exception {
    var token =
        new SignedJWT(new JWSHeader.Builder(algorithm).keyID(keyId).build(), claims.build());
    token.sign(signer);
    return token.serialize();
  }
}
