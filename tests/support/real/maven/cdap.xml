<!-- The class path of a CDAP server. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>fusion-stack</groupId>
  <artifactId>cdap</artifactId>
  <version>0</version>
  <dependencies>
    <dependency>
      <groupId>io.cdap.cdap</groupId>
      <artifactId>cdap-standalone</artifactId>
      <version>6.11.0</version>
    </dependency>
    <!-- With the version that CDAP's POMs resolve to, every Spark run fails. -->
    <dependency>
      <groupId>com.fasterxml.jackson.module</groupId>
      <artifactId>jackson-module-scala_2.12</artifactId>
      <version>2.15.1</version>
    </dependency>
    <!-- Spark 3.3's own version. CDAP's POMs resolve to 3.5, which does not recognize Java 11. -->
    <dependency>
      <groupId>org.apache.commons</groupId>
      <artifactId>commons-lang3</artifactId>
      <version>3.12.0</version>
    </dependency>
  </dependencies>
</project>
