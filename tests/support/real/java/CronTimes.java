import io.cdap.cdap.internal.app.runtime.schedule.store.Schedulers;
import java.text.ParseException;
import java.time.Instant;
import java.util.Arrays;
import java.util.Date;
import java.util.StringJoiner;
import org.quartz.CronExpression;

/** Arguments: START COUNT SCHEDULE... Prints a line for each schedule: its next COUNT times in epoch seconds. */
public class CronTimes {
  public static void main(String[] arguments) {
    for (String schedule : Arrays.copyOfRange(arguments, 2, arguments.length)) {
      StringJoiner line = new StringJoiner(" ");
      try {
        CronExpression expression = new CronExpression(Schedulers.getQuartzCronExpression(schedule));
        Date time = Date.from(Instant.parse(arguments[0]));
        for (int index = 0; index < Integer.parseInt(arguments[1]); index++) {
          time = expression.getNextValidTimeAfter(time);
          line.add(String.valueOf(time.getTime() / 1000));
        }
      } catch (ParseException | RuntimeException error) {
        line.add(error.toString());
      }
      System.out.println(line);
    }
  }
}
