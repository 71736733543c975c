package dev.carpool.e2e.login;

import java.io.IOException;
import java.io.StringWriter;
import java.math.BigInteger;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.security.KeyPair;
import java.security.KeyPairGenerator;
import java.time.Duration;
import java.time.Instant;
import java.util.Date;
import org.bouncycastle.asn1.x500.X500Name;
import org.bouncycastle.asn1.x509.BasicConstraints;
import org.bouncycastle.asn1.x509.Extension;
import org.bouncycastle.asn1.x509.GeneralName;
import org.bouncycastle.asn1.x509.GeneralNamesBuilder;
import org.bouncycastle.cert.X509CertificateHolder;
import org.bouncycastle.cert.X509v2CRLBuilder;
import org.bouncycastle.cert.jcajce.JcaX509v3CertificateBuilder;
import org.bouncycastle.jce.provider.BouncyCastleProvider;
import org.bouncycastle.openssl.PEMParser;
import org.bouncycastle.openssl.jcajce.JcaPEMWriter;
import org.bouncycastle.openssl.jcajce.JcaPKCS8Generator;
import org.bouncycastle.operator.jcajce.JcaContentSignerBuilder;

/** A certificate authority that writes PEM files in a directory. */
final class Authority {
  /** A certificate's file and its key's. */
  record Issued(Path cert, Path key) {
    String yaml() {
      return "tls_cert_file: " + cert + "\ntls_key_file: " + key;
    }

    String libpq() {
      return "sslcert=" + cert + " sslkey=" + key;
    }
  }

  private final Path directory;
  private final String name;
  private final KeyPair keys;
  private final String signature;
  private final Path file;
  private int serial;

  Authority(Path directory, String name) throws Exception {
    this(directory, name, KeyPairGenerator.getInstance("EC").generateKeyPair(), "SHA256withECDSA");
  }

  Authority(Path directory, String name, KeyPair keys, String signature) throws Exception {
    this.keys = keys;
    this.signature = signature;
    this.directory = directory;
    this.name = name;
    file = write(sign(name, keys, true));
  }

  Path file() {
    return file;
  }

  /** Issues an EC certificate, valid for the address 127.0.0.1 and no host name. */
  Issued issue(String commonName) throws Exception {
    return issue(commonName, KeyPairGenerator.getInstance("EC").generateKeyPair());
  }

  /** Issues a certificate for the address 127.0.0.1 and these host names. */
  Issued issue(String commonName, KeyPair subject, String... hosts) throws Exception {
    return new Issued(
        write(sign(commonName, subject, false, hosts)),
        write(new JcaPKCS8Generator(subject.getPrivate(), null)));
  }

  /** Issues an RSA certificate whose key is in the PKCS#1 form that cert-manager writes. */
  Issued issueRsa(String commonName) throws Exception {
    KeyPairGenerator generator = KeyPairGenerator.getInstance("RSA");
    generator.initialize(2048);
    KeyPair subject = generator.generateKeyPair();
    return new Issued(write(sign(commonName, subject, false)), write(subject.getPrivate()));
  }

  /** Writes a revocation list that names these certificates. */
  Path revoke(Issued... revoked) throws Exception {
    Date issued = Date.from(Instant.now().minus(Duration.ofHours(1)));
    var list =
        new X509v2CRLBuilder(new X500Name("CN=" + name), issued)
            .setNextUpdate(Date.from(Instant.now().plus(Duration.ofDays(1))));
    for (Issued one : revoked) {
      try (var pem = new PEMParser(Files.newBufferedReader(one.cert()))) {
        list.addCRLEntry(((X509CertificateHolder) pem.readObject()).getSerialNumber(), issued, 0);
      }
    }
    return write(list.build(new JcaContentSignerBuilder(signature).build(keys.getPrivate())));
  }

  private Object sign(String commonName, KeyPair subject, boolean authority, String... hosts)
      throws Exception {
    var names =
        new GeneralNamesBuilder().addName(new GeneralName(GeneralName.iPAddress, "127.0.0.1"));
    for (String host : hosts) {
      names.addName(new GeneralName(GeneralName.dNSName, host));
    }
    return new JcaX509v3CertificateBuilder(
            new X500Name("CN=" + name),
            BigInteger.valueOf(++serial),
            Date.from(Instant.now().minus(Duration.ofHours(1))),
            Date.from(Instant.now().plus(Duration.ofDays(1))),
            new X500Name("CN=" + commonName),
            subject.getPublic())
        .addExtension(Extension.basicConstraints, true, new BasicConstraints(authority))
        .addExtension(Extension.subjectAlternativeName, false, names.build())
        .build(
            new JcaContentSignerBuilder(signature)
                .setProvider(new BouncyCastleProvider())
                .build(keys.getPrivate()));
  }

  private Path write(Object content) throws IOException {
    StringWriter text = new StringWriter();
    try (JcaPEMWriter pem = new JcaPEMWriter(text)) {
      pem.writeObject(content);
    }
    var ownerOnly = PosixFilePermissions.fromString("rw-------");
    Path target =
        Files.createTempFile(
            directory, name, ".pem", PosixFilePermissions.asFileAttribute(ownerOnly));
    return Files.writeString(target, text.toString());
  }
}
