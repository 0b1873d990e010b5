<!-- With no settings, the server logs every debug line of Spark and Jetty. -->
<configuration>
  <appender name="console" class="ch.qos.logback.core.ConsoleAppender">
    <encoder><pattern>%d{HH:mm:ss} %level %logger - %msg%n</pattern></encoder>
  </appender>
  <logger name="io.cdap" level="INFO"/>
  <root level="WARN"><appender-ref ref="console"/></root>
</configuration>
