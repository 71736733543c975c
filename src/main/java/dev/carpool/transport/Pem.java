package dev.carpool.transport;

import dev.carpool.config.ConfigException;
import io.vertx.core.buffer.Buffer;
import io.vertx.core.net.impl.KeyStoreHelper;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.GeneralSecurityException;
import java.security.KeyStore;
import java.security.PrivateKey;
import java.security.Signature;
import java.security.cert.CRL;
import java.security.cert.CRLException;
import java.security.cert.CertificateFactory;
import java.security.cert.X509Certificate;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.stream.Stream;

/**
 * Reads certificates and keys, blocking, with Vert.x's reader: Netty's knows only PKCS#8 keys.
 * Every failure is a {@link ConfigException}.
 */
final class Pem {
  /** A certificate chain and the key of its first certificate. */
  record Identity(PrivateKey key, List<X509Certificate> chain) {}

  private Pem() {}

  static List<X509Certificate> authorities(Path file) {
    try {
      KeyStore store = KeyStoreHelper.loadCA(Stream.of(Buffer.buffer(Files.readAllBytes(file))));
      List<X509Certificate> certificates = new ArrayList<>();
      for (String alias : Collections.list(store.aliases())) {
        certificates.add((X509Certificate) store.getCertificate(alias));
      }
      return certificates;
    } catch (Exception e) {
      throw new ConfigException(file + ": cannot read PEM certificates: " + e, e);
    }
  }

  static List<CRL> revocations(Path file) {
    try (InputStream in = Files.newInputStream(file)) {
      List<CRL> lists = List.copyOf(CertificateFactory.getInstance("X.509").generateCRLs(in));
      if (lists.isEmpty()) {
        throw new CRLException("the file has none");
      }
      return lists;
    } catch (GeneralSecurityException | IOException e) {
      throw new ConfigException(file + ": cannot read PEM revocation lists: " + e, e);
    }
  }

  static Identity identity(Path certFile, Path keyFile) {
    try {
      KeyStore store =
          KeyStoreHelper.loadKeyCert(
              List.of(Buffer.buffer(Files.readAllBytes(keyFile))),
              List.of(Buffer.buffer(Files.readAllBytes(certFile))));
      String alias = store.aliases().nextElement();
      Identity identity =
          new Identity(
              (PrivateKey) store.getKey(alias, KeyStoreHelper.DUMMY_PASSWORD.toCharArray()),
              Arrays.stream(store.getCertificateChain(alias))
                  .map(X509Certificate.class::cast)
                  .toList());
      checkPair(identity);
      return identity;
    } catch (Exception e) {
      throw new ConfigException(
          certFile + " and " + keyFile + ": not a PEM certificate and its unencrypted key: " + e,
          e);
    }
  }

  /** A rotation replaces two files, and between the two they do not match. */
  private static void checkPair(Identity identity) throws GeneralSecurityException {
    boolean rsa = identity.key().getAlgorithm().equals("RSA");
    Signature signature = Signature.getInstance(rsa ? "SHA256withRSA" : "SHA256withECDSA");
    signature.initSign(identity.key());
    byte[] signed = signature.sign();
    signature.initVerify(identity.chain().get(0).getPublicKey());
    if (!signature.verify(signed)) {
      throw new GeneralSecurityException("the key does not belong to the certificate");
    }
  }
}
