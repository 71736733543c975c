package dev.carpool;

import static com.tngtech.archunit.lang.syntax.ArchRuleDefinition.noClasses;
import static org.assertj.core.api.Assertions.assertThat;

import com.tngtech.archunit.base.DescribedPredicate;
import com.tngtech.archunit.core.domain.Dependency;
import com.tngtech.archunit.core.domain.JavaClass;
import com.tngtech.archunit.core.domain.JavaClasses;
import com.tngtech.archunit.core.domain.JavaField;
import com.tngtech.archunit.core.domain.JavaFieldAccess.AccessType;
import com.tngtech.archunit.core.domain.JavaModifier;
import com.tngtech.archunit.core.importer.ClassFileImporter;
import com.tngtech.archunit.core.importer.ImportOption;
import com.tngtech.archunit.lang.syntax.ArchRuleDefinition;
import dev.carpool.frontend.ClientConnection;
import dev.carpool.pooler.Pooler;
import dev.carpool.stats.Counter;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/**
 * Keeps the packages in their layers, and the classes untangled. A sub-package counts as its
 * parent.
 */
class PackageDependencyTest {
  /** A package may use only those that follow it. */
  private static final List<String> LAYERS =
      List.of(
          """
          cli (root) pooler admin reload logging frontend login relay tracking routing
          standby sharing notify catalog connect topology backend session pool stats
          auth transport config sql memory protocol"""
              .split("\\s", -1));

  private static final JavaClasses PRODUCT =
      new ClassFileImporter()
          .withImportOption(ImportOption.Predefined.DO_NOT_INCLUDE_TESTS)
          .importPackages("dev.carpool");

  @Test
  void everyPackageHasALayer() {
    assertThat(PRODUCT.stream().map(PackageDependencyTest::layer).distinct())
        .containsExactlyInAnyOrderElementsOf(LAYERS);
  }

  @Test
  void packagesUseOnlyThoseBelow() {
    assertThat(
            uses()
                .filter(
                    use ->
                        LAYERS.indexOf(layer(use.getOriginClass()))
                            > LAYERS.indexOf(layer(use.getTargetClass())))
                .map(Dependency::getDescription))
        .isEmpty();
  }

  @Test
  void noCycleHasMoreThanThreeClasses() {
    Map<String, Set<String>> reaches = new TreeMap<>();
    uses()
        .forEach(
            use ->
                reaches
                    .computeIfAbsent(topLevel(use.getOriginClass()), first -> new TreeSet<>())
                    .add(topLevel(use.getTargetClass())));
    reaches.forEach(
        (via, onward) ->
            reaches.values().stream()
                .filter(targets -> targets.contains(via))
                .forEach(targets -> targets.addAll(onward)));
    assertThat(
            reaches.keySet().stream()
                .map(
                    from ->
                        reaches.get(from).stream()
                            .filter(to -> reaches.getOrDefault(to, Set.of()).contains(from))
                            .toList())
                .distinct())
        .filteredOn(cycle -> cycle.size() > 3)
        .isEmpty();
  }

  @Test
  void noTwoClassesHaveOneName() {
    assertThat(topLevelClasses().map(JavaClass::getSimpleName)).doesNotHaveDuplicates();
  }

  @Test
  void theRootPackageHoldsOneClass() {
    assertThat(
            topLevelClasses()
                .filter(type -> layer(type).equals("(root)"))
                .map(JavaClass::getSimpleName))
        .containsExactly("Carpool");
  }

  @Test
  void publicFieldsAreFinal() {
    ArchRuleDefinition.fields().that().arePublic().should().beFinal().check(PRODUCT);
  }

  @Test
  void theQueryPathTakesItsClockFromTheLoop() {
    noClasses()
        .that()
        .resideInAnyPackage("..frontend..", "..relay..", "..routing..", "..sharing..")
        .should()
        .accessTargetWhere(
            DescribedPredicate.describe(
                "System.nanoTime",
                access -> access.getTarget().getFullName().equals("java.lang.System.nanoTime()")))
        .check(PRODUCT);
  }

  @Test
  void oneMethodChangesAClientsState() {
    JavaField state = PRODUCT.get(ClientConnection.class).getField("state");
    assertThat(
            state.getAccessesToSelf().stream()
                .filter(access -> access.getAccessType() == AccessType.SET)
                .map(access -> access.getOrigin().getName()))
        .containsExactlyInAnyOrder("<init>", "transition");
  }

  @Test
  void everyClassThatDeclaresACounterIsLoadedAtTheStart() {
    assertThat(
            topLevelClasses()
                .filter(
                    type ->
                        type.getFields().stream()
                            .anyMatch(
                                field ->
                                    field.getRawType().isEquivalentTo(Counter.class)
                                        && (type.isEnum()
                                            || field.getModifiers().contains(JavaModifier.STATIC))))
                .map(JavaClass::getName))
        .containsExactlyInAnyOrderElementsOf(Pooler.COUNTING.stream().map(Class::getName).toList());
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
            "dev.carpool.stats..",
            "dev.carpool.session..")
        .should()
        .dependOnClassesThat()
        .resideInAnyPackage("io.vertx..", "io.netty.channel..", "java.nio.channels..")
        .check(PRODUCT);
  }

  private static Stream<Dependency> uses() {
    return PRODUCT.stream()
        .flatMap(origin -> origin.getDirectDependenciesFromSelf().stream())
        .filter(use -> use.getTargetClass().getPackageName().startsWith("dev.carpool"));
  }

  private static Stream<JavaClass> topLevelClasses() {
    return PRODUCT.stream()
        .filter(type -> !type.getName().contains("$") && !type.getName().endsWith("package-info"));
  }

  private static String topLevel(JavaClass type) {
    return type.getBaseComponentType().getName().replaceFirst("\\$.*", "");
  }

  private static String layer(JavaClass type) {
    String name = type.getPackageName().replaceFirst("^dev\\.carpool\\.?([^.]*).*", "$1");
    return name.isEmpty() ? "(root)" : name;
  }
}
