package shop;

import static org.springframework.hateoas.server.mvc.WebMvcLinkBuilder.linkTo;
import static org.springframework.hateoas.server.mvc.WebMvcLinkBuilder.methodOn;

import java.util.Map;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.hateoas.RepresentationModel;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;

@SpringBootApplication
@RestController
public class Shop {
  @GetMapping("/")
  public RepresentationModel<?> index() {
    return new RepresentationModel<>(linkTo(methodOn(Shop.class).stock()).withRel("stock"));
  }

  @GetMapping("/stock")
  public Map<String, Integer> stock() {
    return Map.of("apples", 6 * 7);
  }

  public static void main(String[] args) {
    SpringApplication.run(Shop.class, args);
  }
}
