<!-- The cron parser of CDAP's release/6.11 branch, which is newer than that of 6.11.0. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>fusion-stack</groupId>
  <artifactId>quartz</artifactId>
  <version>0</version>
  <dependencies>
    <dependency>
      <groupId>org.quartz-scheduler</groupId>
      <artifactId>quartz</artifactId>
      <version>2.4.1</version>
    </dependency>
  </dependencies>
</project>
