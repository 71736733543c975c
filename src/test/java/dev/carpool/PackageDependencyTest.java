package dev.carpool;

import static com.tngtech.archunit.lang.syntax.ArchRuleDefinition.noClasses;
import static java.util.Map.entry;
import static org.assertj.core.api.Assertions.assertThat;

import com.tngtech.archunit.core.domain.Dependency;
import com.tngtech.archunit.core.domain.JavaClass;
import com.tngtech.archunit.core.domain.JavaClasses;
import com.tngtech.archunit.core.importer.ClassFileImporter;
import com.tngtech.archunit.core.importer.ImportOption;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;

/** Keeps the packages in their layers. A sub-package counts as its parent. */
class PackageDependencyTest {
  private static final String ROOT = "";
  private static final String BELOW_BACKEND = "protocol sql config pool auth transport session";
  private static final Map<String, String> MAY_USE =
      Map.ofEntries(
          entry("protocol", ""),
          entry("sql", ""),
          entry("config", ""),
          entry("pool", "config"),
          entry("auth", "protocol config"),
          entry("transport", "config"),
          entry("session", "protocol sql"),
          entry("backend", BELOW_BACKEND),
          entry("catalog", BELOW_BACKEND + " backend"),
          entry("notify", BELOW_BACKEND + " backend"),
          entry("sharing", BELOW_BACKEND + " backend"),
          entry("frontend", BELOW_BACKEND + " backend catalog notify sharing"),
          entry("admin", "protocol config pool"));

  private static final JavaClasses PRODUCT =
      new ClassFileImporter()
          .withImportOption(ImportOption.Predefined.DO_NOT_INCLUDE_TESTS)
          .importPackages("dev.carpool");

  @Test
  void everyPackageHasALayer() {
    assertThat(PRODUCT.stream().map(PackageDependencyTest::layer).distinct())
        .filteredOn(layer -> !layer.equals(ROOT))
        .isNotEmpty()
        .isSubsetOf(MAY_USE.keySet());
  }

  @Test
  void packagesUseOnlyTheirOwnLayerAndThoseAllowed() {
    assertThat(
            PRODUCT.stream()
                .flatMap(origin -> origin.getDirectDependenciesFromSelf().stream())
                .filter(use -> use.getTargetClass().getPackageName().startsWith("dev.carpool"))
                .filter(use -> !allowed(layer(use.getOriginClass()), layer(use.getTargetClass())))
                .map(Dependency::getDescription))
        .isEmpty();
  }

  @Test
  void onlyTransportUsesVertxInternals() {
    noClasses()
        .that()
        .resideOutsideOfPackage("dev.carpool.transport..")
        .should()
        .dependOnClassesThat()
        .resideInAnyPackage("io.vertx..internal..", "io.vertx..impl..")
        .check(PRODUCT);
  }

  @Test
  void theDataLayersDoNoInputOrOutput() {
    noClasses()
        .that()
        .resideInAnyPackage(
            "dev.carpool.protocol..",
            "dev.carpool.sql..",
            "dev.carpool.pool..",
            "dev.carpool.session..")
        .should()
        .dependOnClassesThat()
        .resideInAnyPackage("io.vertx..", "io.netty.channel..", "java.nio.channels..")
        .check(PRODUCT);
  }

  private static boolean allowed(String from, String to) {
    return from.equals(ROOT)
        || from.equals(to)
        || (!to.equals(ROOT) && List.of(MAY_USE.getOrDefault(from, "").split(" ")).contains(to));
  }

  private static String layer(JavaClass type) {
    return type.getPackageName().replaceFirst("^dev\\.carpool\\.?([^.]*).*", "$1");
  }
}
