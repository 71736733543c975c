# The jar is the same on every architecture, so it is built once, natively.
FROM --platform=$BUILDPLATFORM maven:3.9-eclipse-temurin-25 AS build
WORKDIR /build
COPY pom.xml ./
COPY .mvn .mvn
COPY src/main src/main
RUN --mount=type=cache,target=/root/.m2 mvn -B -q -Dquick -Dmaven.test.skip package
# Netty would unpack its native libraries into /tmp, which may be read-only or mounted noexec.
RUN jar xf target/carpool.jar META-INF/native

FROM eclipse-temurin:25-jre AS runtime
COPY --from=build /build/target/carpool.jar /opt/carpool/carpool.jar
COPY --from=build /build/META-INF/native /opt/carpool/lib
COPY conf/jvm.options /opt/carpool/jvm.options

# An AOT cache suits only the JVM and the jar file that it was made with.
FROM runtime AS train
RUN apt-get update -q && DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends postgresql openssl \
  && chown postgres /opt/carpool
COPY conf/train-aot-cache /usr/local/bin/
USER postgres
RUN PATH=$PATH:$(echo /usr/lib/postgresql/*/bin) train-aot-cache /opt/carpool

FROM runtime
COPY --from=train --chown=0:0 /opt/carpool/carpool.aot /opt/carpool/
# A number, so that Kubernetes can check runAsNonRoot.
USER 10001:10001
EXPOSE 6432 9127
ENTRYPOINT ["java", "@/opt/carpool/jvm.options", "-XX:AOTCache=/opt/carpool/carpool.aot", \
  "-Djava.library.path=/opt/carpool/lib", "-jar", "/opt/carpool/carpool.jar"]
