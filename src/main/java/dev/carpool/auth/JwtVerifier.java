package dev.carpool.auth;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import com.nimbusds.jose.JOSEException;
import com.nimbusds.jose.JWSAlgorithm;
import com.nimbusds.jose.KeySourceException;
import com.nimbusds.jose.jwk.JWKSet;
import com.nimbusds.jose.jwk.source.ImmutableJWKSet;
import com.nimbusds.jose.jwk.source.JWKSource;
import com.nimbusds.jose.jwk.source.JWKSourceBuilder;
import com.nimbusds.jose.jwk.source.RateLimitReachedException;
import com.nimbusds.jose.proc.BadJOSEException;
import com.nimbusds.jose.proc.JWSVerificationKeySelector;
import com.nimbusds.jose.proc.SecurityContext;
import com.nimbusds.jose.util.DefaultResourceRetriever;
import com.nimbusds.jwt.JWTClaimsSet;
import com.nimbusds.jwt.proc.BadJWTException;
import com.nimbusds.jwt.proc.DefaultJWTClaimsVerifier;
import com.nimbusds.jwt.proc.DefaultJWTProcessor;
import com.nimbusds.jwt.proc.ExpiredJWTException;
import dev.carpool.config.Config;
import dev.carpool.config.ConfigException;
import dev.carpool.config.Settings;
import java.io.IOException;
import java.net.HttpURLConnection;
import java.net.MalformedURLException;
import java.net.URI;
import java.net.URL;
import java.nio.file.Path;
import java.text.ParseException;
import java.util.HashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;

/** Checks signed tokens (JWTs) that clients send as their password. Safe on any thread. */
public final class JwtVerifier {
  private static final int CLOCK_SKEW_SECONDS = 10;
  private static final int FETCH_MILLIS = 3000;
  private static final int MAX_KEY_SET_BYTES = 1 << 20;
  private static final long KEEP_KEYS_MILLIS = 60_000;
  private static final long OUTAGE_MILLIS = 3_600_000;

  /** A token with an unknown key id causes a fetch, at most twice in this time. */
  private static final long REFETCH_MILLIS = 2000;

  private final DefaultJWTProcessor<SecurityContext> processor = new DefaultJWTProcessor<>();
  private final String roleClaim;

  /** Reads the key set, blocking, if it is a file. Throws {@link ConfigException}. */
  public JwtVerifier(Config config) {
    String source = config.get(Settings.TOKEN_JWKS).orElseThrow();
    // No HMAC: with it, a published key would be enough to sign.
    Set<JWSAlgorithm> algorithms = new HashSet<>(JWSAlgorithm.Family.RSA);
    algorithms.addAll(JWSAlgorithm.Family.EC);
    processor.setJWSKeySelector(
        new JWSVerificationKeySelector<>(
            algorithms, source.matches("(?i)https?://.*") ? fetch(source) : read(Path.of(source))));
    // Issuers mark access tokens JWT, at+jwt or not at all; the audience says what one is for.
    processor.setJWSTypeVerifier((type, context) -> {});
    DefaultJWTClaimsVerifier<SecurityContext> claims =
        new DefaultJWTClaimsVerifier<>(
            config.get(Settings.TOKEN_AUDIENCE).orElseThrow(),
            new JWTClaimsSet.Builder()
                .issuer(config.get(Settings.TOKEN_ISSUER).orElseThrow())
                .build(),
            Set.of("exp"));
    claims.setMaxClockSkew(CLOCK_SKEW_SECONDS);
    processor.setJWTClaimsSetVerifier(claims);
    roleClaim = config.get(Settings.TOKEN_ROLE_CLAIM);
  }

  /**
   * Says why a token does not let a client in as a role, in words that quote nothing from it; empty
   * if it does. Blocks.
   */
  public Optional<String> fault(Secret token, String user) {
    try {
      JWTClaimsSet claims = processor.process(new String(token.reveal(), ISO_8859_1), null);
      if (claims.getExpirationTime() == null) {
        return Optional.of("the token has no expiry");
      }
      Object roles = claims.getClaim(roleClaim);
      return user.equals(roles) || (roles instanceof List<?> list && list.contains(user))
          ? Optional.empty()
          : Optional.of("the token's " + roleClaim + " claim does not name this role");
    } catch (ExpiredJWTException e) {
      return Optional.of("the token has expired");
    } catch (BadJWTException e) {
      return Optional.of("the token's issuer, audience or time of validity is wrong or missing");
    } catch (BadJOSEException | RateLimitReachedException e) {
      return Optional.of("the token is not signed by a key in token_jwks");
    } catch (KeySourceException e) {
      return Optional.of("the keys at token_jwks could not be fetched");
    } catch (ParseException | JOSEException | RuntimeException e) {
      return Optional.of("the password is not a signed token");
    }
  }

  private static JWKSource<SecurityContext> read(Path file) {
    try {
      return new ImmutableJWKSet<>(JWKSet.parse(String.join("\n", SecretFiles.lines(file))));
    } catch (ParseException e) {
      throw new ConfigException(file + ": not a JSON Web Key Set: " + e.getMessage(), e);
    }
  }

  private static JWKSource<SecurityContext> fetch(String url) {
    try {
      return JWKSourceBuilder.<SecurityContext>create(
              URI.create(url).toURL(),
              new DefaultResourceRetriever(FETCH_MILLIS, FETCH_MILLIS, MAX_KEY_SET_BYTES) {
                /** A redirect keeps its scheme, so a plain one could lead off loopback. */
                @Override
                protected HttpURLConnection openHTTPConnection(URL at) throws IOException {
                  HttpURLConnection connection = super.openHTTPConnection(at);
                  connection.setInstanceFollowRedirects(at.getProtocol().equals("https"));
                  return connection;
                }
              })
          .cache(KEEP_KEYS_MILLIS, 2L * FETCH_MILLIS)
          .refreshAheadCache(false)
          .rateLimited(REFETCH_MILLIS)
          .outageTolerant(OUTAGE_MILLIS)
          .build();
    } catch (MalformedURLException | IllegalArgumentException e) {
      throw new ConfigException("token_jwks is not a valid URL");
    }
  }
}
