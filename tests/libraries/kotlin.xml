<!-- Kotlin's compiler, and what the programs in tests/kotlin run with. scripts/setup copies each profile's jars into the tools folder. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>jweft</groupId>
  <artifactId>test-kotlin</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <profiles>
    <profile>
      <id>compiler</id>
      <dependencies>
        <dependency><groupId>org.jetbrains.kotlin</groupId><artifactId>kotlin-compiler-embeddable</artifactId><version>2.4.21</version></dependency>
      </dependencies>
    </profile>
    <profile>
      <id>older</id>
      <dependencies>
        <dependency><groupId>org.jetbrains.kotlin</groupId><artifactId>kotlin-stdlib</artifactId><version>2.4.21</version></dependency>
        <dependency><groupId>org.jetbrains.kotlinx</groupId><artifactId>kotlinx-coroutines-core-jvm</artifactId><version>1.6.4</version></dependency>
        <dependency><groupId>org.jetbrains.kotlinx</groupId><artifactId>kotlinx-coroutines-jdk8</artifactId><version>1.6.4</version></dependency>
        <dependency><groupId>org.jetbrains.kotlinx</groupId><artifactId>kotlinx-coroutines-debug</artifactId><version>1.6.4</version></dependency>
      </dependencies>
    </profile>
    <profile>
      <id>newest</id>
      <dependencies>
        <dependency><groupId>org.jetbrains.kotlin</groupId><artifactId>kotlin-stdlib</artifactId><version>2.4.21</version></dependency>
        <dependency><groupId>org.jetbrains.kotlinx</groupId><artifactId>kotlinx-coroutines-core-jvm</artifactId><version>1.11.0</version></dependency>
        <dependency><groupId>org.jetbrains.kotlinx</groupId><artifactId>kotlinx-coroutines-debug</artifactId><version>1.11.0</version></dependency>
        <dependency><groupId>io.ktor</groupId><artifactId>ktor-server-cio-jvm</artifactId><version>3.6.1</version></dependency>
      </dependencies>
    </profile>
  </profiles>
</project>
