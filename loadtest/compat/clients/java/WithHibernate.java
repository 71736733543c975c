import jakarta.persistence.Entity;
import jakarta.persistence.GeneratedValue;
import jakarta.persistence.Id;
import jakarta.persistence.LockModeType;
import jakarta.persistence.ManyToOne;
import jakarta.persistence.Version;
import org.hibernate.SessionFactory;
import org.hibernate.cfg.Configuration;

final class WithHibernate {
  @Entity(name = "Item")
  static class Item {
    @Id int id;
    int price;
  }

  @Entity(name = "Purchase")
  static class Purchase {
    @Id @GeneratedValue long id;
    @Version int version;
    @ManyToOne Item item;
    int quantity;
  }

  public static void main(String[] args) throws Exception {
    try (var pool = Modes.hikari()) {
      var configuration = new Configuration().addAnnotatedClasses(Item.class, Purchase.class);
      configuration.getProperties().put("jakarta.persistence.nonJtaDataSource", pool);
      configuration.setProperty("hibernate.hbm2ddl.auto", "update");
      try (var factory = configuration.buildSessionFactory()) {
        if (args[0].equals("check")) {
          check(factory);
        } else {
          Modes.reads(id -> factory.fromSession(session -> session.find(Item.class, id).price));
        }
      }
    }
  }

  private static void check(SessionFactory factory) {
    for (int n = 1; n <= 60; n++) {
      var purchase = new Purchase();
      int item = n;
      factory.inTransaction(
          session -> {
            purchase.item = session.find(Item.class, item);
            session.persist(purchase);
          });
      factory.inTransaction(
          session ->
              session.find(Purchase.class, purchase.id, LockModeType.PESSIMISTIC_WRITE).quantity =
                  item);
      System.out.println(purchase.id);
    }
    String total = "select sum(quantity * item.price + version) from Purchase";
    Long sum = factory.fromSession(s -> s.createQuery(total, Long.class).getSingleResult());
    System.out.println(sum);
  }
}
